apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
bindAddress: "::"
hostnameOverride: Node-1
clusterCIDR: fd44::/32,10.244.0.0/16
detectLocalMode: InterfaceNamePrefix
detectLocal: {interfaceNamePrefix: cali}
nodePortAddresses: [primary, 192.168.0.0/16]
healthzBindAddress: "[fd77::11]:11256"
iptables: &shared
  masqueradeBit: 0
  syncPeriod: 1m30s
nftables:
  <<: *shared
  masqueradeAll: yes
  minSyncPeriod: 250ms
clientConnection: {qps: 7.5, contentType: application/json}
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpBeLiberal: true}
featureGates:
  WatchListClient: true
logging:
  verbosity: 2
  flushFrequency: 1000000000
  vmodule:
  - filePattern: proxier
    verbosity: 4

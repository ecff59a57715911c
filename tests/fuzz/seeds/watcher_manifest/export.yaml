apiVersion: v1
items:
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2026-12-25T13:37:58Z"
    labels:
      component: apiserver
      provider: kubernetes
    name: kubernetes
    namespace: default
    resourceVersion: "197"
    uid: 05ad41f6-c032-449e-99ae-b8ecea074c17
  spec:
    clusterIP: 10.96.0.1
    clusterIPs:
    - 10.96.0.1
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: https
      port: 443
      protocol: TCP
      targetPort: 6443
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      note: "\"items\":[{ \\ } \0 é"
    creationTimestamp: "2026-12-25T13:37:58Z"
    name: rich
    namespace: default
    resourceVersion: "209"
    uid: 280fd411-79cb-449b-9a83-ad4231825d5d
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.0.80
    clusterIPs:
    - 10.96.0.80
    - fd96::80
    externalIPs:
    - 203.0.113.7
    externalTrafficPolicy: Local
    healthCheckNodePort: 30900
    internalTrafficPolicy: Local
    ipFamilies:
    - IPv4
    - IPv6
    ipFamilyPolicy: RequireDualStack
    loadBalancerSourceRanges:
    - ' 198.51.100.0/24 '
    ports:
    - name: web
      nodePort: 30080
      port: 80
      protocol: TCP
      targetPort: 80
    - name: dns
      nodePort: 30053
      port: 53
      protocol: UDP
      targetPort: 53
    sessionAffinity: ClientIP
    sessionAffinityConfig:
      clientIP:
        timeoutSeconds: 600
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 192.0.2.1
        ipMode: VIP
      - ip: 192.0.2.2
        ipMode: Proxy
      - hostname: lb.example
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses:
    - 192.168.77.1
    conditions:
      ready: true
  kind: EndpointSlice
  metadata:
    creationTimestamp: "2026-12-25T13:37:58Z"
    generation: 1
    labels:
      kubernetes.io/service-name: kubernetes
    name: kubernetes
    namespace: default
    resourceVersion: "200"
    uid: 9a92d62c-c17b-47d1-a830-01dcfcfa6eff
  ports:
  - name: https
    port: 6443
    protocol: TCP
- addressType: IPv4
  apiVersion: discovery.k8s.io/v1
  endpoints:
  - addresses:
    - 10.244.1.2
    - 10.244.1.9
    conditions: {}
    hints:
      forNodes:
      - name: n1
      forZones:
      - name: zone1
      - name: zone2
    nodeName: n1
  - addresses:
    - 10.244.2.2
    conditions:
      ready: false
      serving: true
      terminating: true
    hints:
      forNodes:
      - name: n2
    nodeName: n2
  - addresses:
    - 10.244.2.3
    conditions:
      ready: false
      serving: false
      terminating: false
  kind: EndpointSlice
  metadata:
    annotations:
      endpoints.kubernetes.io/last-change-trigger-time: "2024-03-01T01:30:00.25+01:30"
    creationTimestamp: "2026-12-25T13:37:58Z"
    generation: 1
    labels:
      kubernetes.io/service-name: rich
    name: rich-0
    namespace: default
    resourceVersion: "214"
    uid: fbd5e920-70e9-4bdb-af4c-575bbfb8d1ce
  ports:
  - name: web
    port: 8080
    protocol: TCP
  - name: ""
    port: 5353
    protocol: UDP
  - name: any
    protocol: TCP
- apiVersion: networking.k8s.io/v1
  kind: ServiceCIDR
  metadata:
    creationTimestamp: "2026-12-25T13:37:56Z"
    name: kubernetes
    resourceVersion: "18"
    uid: a283b95e-9268-4935-8e36-8bf93b7902a4
  spec:
    cidrs:
    - 10.96.0.0/16
    - fd96::/112
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T13:37:56Z"
      message: Kubernetes default Service CIDR is ready
      reason: ""
      status: "True"
      type: Ready
- apiVersion: networking.k8s.io/v1
  kind: ServiceCIDR
  metadata:
    creationTimestamp: "2026-12-25T13:37:58Z"
    name: rich
    resourceVersion: "215"
    uid: 8cdea83d-9fb9-4360-a0ce-1fe5a64df637
  spec:
    cidrs:
    - 10.97.0.0/24
    - fd97::/112
  status: {}
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-25T13:37:58Z"
    labels:
      topology.kubernetes.io/zone: zone1
    name: n1
    resourceVersion: "201"
    uid: fa6ee4ef-67a2-4f27-93fd-d05bc73e0dbf
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs:
    - 10.244.1.0/24
    - fd44:0:1::/64
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
  status:
    addresses:
    - address: 192.168.77.11
      type: InternalIP
    - address: fd77::11
      type: InternalIP
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-25T13:37:58Z"
    labels:
      topology.kubernetes.io/zone: zone2
    name: n2
    resourceVersion: "202"
    uid: 7d8d727e-9a15-441d-be56-d20c20c4e2f8
  spec:
    podCIDR: 10.244.2.0/24
    podCIDRs:
    - 10.244.2.0/24
    - fd44:0:2::/64
    taints:
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
  status:
    addresses:
    - address: 192.168.77.12
      type: InternalIP
    - address: fd77::12
      type: InternalIP
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-25T13:37:58Z"
    labels:
      topology.kubernetes.io/zone: zone1
    name: rich
    resourceVersion: "216"
    uid: f31c897e-4f38-4da7-a8f6-d54ca63db6b8
  spec:
    podCIDR: 10.244.1.0/24
    podCIDRs:
    - 10.244.1.0/24
    - fd44:0:1::/64
    taints:
    - effect: NoSchedule
      key: ToBeDeletedByClusterAutoscaler
    - effect: NoSchedule
      key: node.kubernetes.io/not-ready
  status:
    addresses:
    - address: 203.0.113.11
      type: ExternalIP
    - address: rich
      type: Hostname
    - address: 192.168.77.11
      type: InternalIP
    - address: fd77::11
      type: InternalIP
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: ""
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
kind: List
metadata:
  resourceVersion: ""

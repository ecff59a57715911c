apiVersion: v1
items:
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2026-12-25T13:41:16Z"
    labels:
      component: apiserver
      provider: kubernetes
    name: kubernetes
    namespace: default
    resourceVersion: "197"
    uid: 71f7dbfd-28fc-4121-9859-9b6f23088fb5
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
      note: "\"items\":[{ \\ } é"
    creationTimestamp: "2026-12-25T13:41:16Z"
    name: rich
    namespace: default
    resourceVersion: "209"
    uid: ff3d6f6c-eeef-4293-a9fc-98c4b16f0558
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
    creationTimestamp: "2026-12-25T13:41:16Z"
    generation: 1
    labels:
      kubernetes.io/service-name: kubernetes
    name: kubernetes
    namespace: default
    resourceVersion: "200"
    uid: 6677226a-d30e-4d71-99fa-118f9bad032f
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
    creationTimestamp: "2026-12-25T13:41:16Z"
    generation: 1
    labels:
      kubernetes.io/service-name: rich
    name: rich-0
    namespace: default
    resourceVersion: "214"
    uid: bacf58cb-26d7-4628-8d78-e6d39516e70d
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
    creationTimestamp: "2026-12-25T13:41:14Z"
    name: kubernetes
    resourceVersion: "29"
    uid: 9e2644dc-b856-4656-88b0-073a0efbb42a
  spec:
    cidrs:
    - 10.96.0.0/16
    - fd96::/112
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T13:41:14Z"
      message: Kubernetes default Service CIDR is ready
      reason: ""
      status: "True"
      type: Ready
- apiVersion: networking.k8s.io/v1
  kind: ServiceCIDR
  metadata:
    creationTimestamp: "2026-12-25T13:41:16Z"
    name: rich
    resourceVersion: "215"
    uid: 2c7a454b-e5f1-4c88-b67f-caf7283f62dd
  spec:
    cidrs:
    - 10.97.0.0/24
    - fd97::/112
  status: {}
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-25T13:41:16Z"
    labels:
      topology.kubernetes.io/zone: zone1
    name: n1
    resourceVersion: "201"
    uid: 255272db-be02-4fe6-9327-d12d0d2488b1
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
    creationTimestamp: "2026-12-25T13:41:16Z"
    labels:
      topology.kubernetes.io/zone: zone2
    name: n2
    resourceVersion: "202"
    uid: a7964e2b-0ad1-4af4-8132-d14bd36b37bc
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
    creationTimestamp: "2026-12-25T13:41:16Z"
    labels:
      topology.kubernetes.io/zone: zone1
    name: rich
    resourceVersion: "216"
    uid: 0d954603-eb7c-47cd-ae84-a782581b9555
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

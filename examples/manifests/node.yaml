# The node that Sluice runs on, chosen with --hostname-override=demo.
apiVersion: v1
kind: Node
metadata:
  name: demo
spec:
  podCIDRs: [10.244.0.0/24]
status:
  addresses:
    - type: InternalIP
      address: 10.244.0.1

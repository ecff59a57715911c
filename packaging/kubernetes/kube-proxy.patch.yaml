# Keeps kube-proxy off the nodes labelled service-proxy=sluice. It replaces any node affinity that
# the DaemonSet has; kubeadm's has none.
#
#   kubectl -n kube-system patch daemonset kube-proxy --patch-file=kube-proxy.patch.yaml
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: service-proxy
                    operator: NotIn
                    values: [sluice]

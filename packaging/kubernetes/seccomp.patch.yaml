# Uses Sluice's own seccomp profile in place of the runtime's. First copy image/seccomp.json to
# /var/lib/kubelet/seccomp/sluice.json on every node.
#
#   kubectl -n kube-system patch daemonset sluice --patch-file=seccomp.patch.yaml
spec:
  template:
    spec:
      securityContext:
        seccompProfile:
          type: Localhost
          localhostProfile: sluice.json

current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters:
- name: k
  cluster:
    server: api.example.test
    certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCg==
    extensions: [{name: client.authentication.k8s.io/exec, extension: {audience: nodes}}]
users:
- name: u
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: ./get-token
      args: [--cluster, k]
      env: [{name: REGION, value: north}]
      provideClusterInfo: true
      interactiveMode: Never
- name: old
  user: {auth-provider: {name: gcp}}

# The only way out is a proxy that asks for a password, and secrets come from a vault through the
# External Secrets operator. They are mounted as files, so a rotation restarts no pod.
existingSecret: threadpage
config:
  proxy_file: /secrets/threadpage/proxy  # http://USER:PASSWORD@proxy.example:3128
  kafka:
    bootstrap_servers: [kafka:9092]
  endpoints:
    search:
      url: http://search.apps.svc:8000/hooks
      proxy: direct  # it is inside the cluster
      secret_file: /secrets/threadpage/search-secret

extraObjects:
  - apiVersion: external-secrets.io/v1
    kind: ExternalSecret
    metadata:
      name: "{{ .Values.existingSecret }}"
    spec:
      refreshInterval: 1h
      secretStoreRef: {kind: ClusterSecretStore, name: vault}
      dataFrom:
        - extract: {key: threadpage-bridge}  # with token, proxy and search-secret

networkPolicy:
  enabled: true
  extraEgress:
    - ports: [{port: 3128}]  # the chart cannot see inside proxy_file

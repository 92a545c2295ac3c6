# Many customers. Each is a key NAME.yaml in one of these Secrets, which may be empty at first.
accountsSecrets: [customers-0, customers-1, customers-2, customers-3]
extraSecrets: [operators]
config:
  kafka:
    bootstrap_servers: [kafka:9092]
  admin_token_file: /secrets/operators/admin
  operators:
    support: {token_file: /secrets/operators/support, role: viewer}

serviceMonitor:
  enabled: true
  metricRelabelings:
    # The histograms' buckets are over half of an endpoint's series. Keep them for your own only.
    - {action: drop, sourceLabels: [__name__, account], regex: "bridge_webhook_.+_bucket;.+"}

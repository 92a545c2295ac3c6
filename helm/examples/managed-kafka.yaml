# A managed Kafka over SASL_SSL, one feed and one webhook, behind a NetworkPolicy.
existingSecret: threadpage  # with the keys token and search-secret
extraSecrets: [kafka-credentials]
config:
  kafka:
    bootstrap_servers: [broker.kafka.example:9092]
    tls: true
    sasl:
      mechanism: PLAIN
      username: my-api-key
      password_file: /secrets/kafka-credentials/password
  accounts:
    acme:
      feeds:
        notes:
          event_types: [note.created, note.updated]
  endpoints:
    search:
      url: https://search.example:8443/hooks
      secret_file: /secrets/threadpage/search-secret

networkPolicy:
  enabled: true
  ingressFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# Strimzi's cluster my-cluster, with TLS and SCRAM, in the same namespace; and kube-prometheus-stack.
# `threadpage-bridge kafka plan --format strimzi` prints the KafkaUser and the topics.
existingSecret: threadpage
extraSecrets:
  - bridge                      # made for the KafkaUser of that name
  - my-cluster-cluster-ca-cert  # made for the cluster
config:
  kafka:
    bootstrap_servers: [my-cluster-kafka-bootstrap:9093]
    create_topics: false
    tls:
      ca_file: /secrets/my-cluster-cluster-ca-cert/ca.crt
    sasl:
      mechanism: SCRAM-SHA-512
      username: bridge
      password_file: /secrets/bridge/password

serviceMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}
prometheusRule:
  enabled: true
  labels: {release: kube-prometheus-stack}
dashboards:
  enabled: true
test:
  enabled: true

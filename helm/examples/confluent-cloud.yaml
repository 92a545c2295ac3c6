# Confluent Cloud with an API key, and the console behind an Ingress.
# kubectl create secret generic confluent --from-file=api-key --from-file=api-secret
existingSecret: threadpage  # with the keys token and admin-token
extraSecrets: [confluent]
env:
  - name: CONFLUENT_API_KEY
    valueFrom:
      secretKeyRef: {name: confluent, key: api-key}
config:
  admin_token_file: /secrets/threadpage/admin-token
  kafka:
    bootstrap_servers: [pkc-00000.eu-west-1.aws.confluent.cloud:9092]
    tls: true
    sasl:
      mechanism: PLAIN
      username: ${CONFLUENT_API_KEY}
      password_file: /secrets/confluent/api-secret

ingress:
  enabled: true
  className: nginx
  hosts:
    - host: bridge.example
  tls:
    - {hosts: [bridge.example], secretName: bridge-tls}

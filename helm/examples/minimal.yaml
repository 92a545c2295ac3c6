# kubectl create secret generic threadpage --from-file=token
existingSecret: threadpage
config:
  kafka:
    bootstrap_servers: [kafka:9092]

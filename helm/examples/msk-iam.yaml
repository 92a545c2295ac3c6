# Amazon MSK with IAM, on EKS. The pods take the role through their service account, so no Kafka
# password exists. Build the image with --build-arg EXTRAS=msk-iam.
existingSecret: threadpage
serviceAccount:
  create: true
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/threadpage-bridge
    eks.amazonaws.com/sts-regional-endpoints: "true"
config:
  kafka:
    bootstrap_servers: [b-1.events.example.kafka.eu-west-1.amazonaws.com:9098]
    sasl: {mechanism: AWS_MSK_IAM, region: eu-west-1}

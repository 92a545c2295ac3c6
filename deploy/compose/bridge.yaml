name: threadpage
listen: 0.0.0.0:8080
admin_token: ${BRIDGE_ADMIN_TOKEN}
kafka:
  bootstrap_servers: kafka:9094
accounts:
  simulated:
    api_url: http://simulator:8090/api/integrations/v1
    token: ${THREADPAGE_TOKEN}
endpoints:
  sample:
    url: http://receiver:8091/hooks
    secret: ${WEBHOOK_SECRET}

# A monitored gateway on made-up events: docker compose -f deploy/compose.yaml up --build
# For trying it out. Its secrets are public, so every port is bound to 127.0.0.1.
name: threadpage-bridge

x-bridge: &bridge
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-secret: &secret whsec_Zm9yIHRoZSBjb21wb3NlIHN0YWNrIGFsb25lLi4u

x-health: &health {interval: 10s, timeout: 10s, retries: 12}

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      CLUSTER_ID: dGhyZWFkcGFnZS1rYWZrYQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      # A client goes to the advertised address, which differs inside and outside the stack.
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,STACK://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,STACK:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Groups and transactions wait for three brokers unless they are told that there is one.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9094", --list]

  simulator:
    <<: *bridge
    command: [simulate, --listen, "0.0.0.0:8090", --token, tp_simulated, --rate, "2", --repeats, "0.1"]
    ports: ["127.0.0.1:8090:8090"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8090))"]

  receiver:
    <<: *bridge
    command: [receive, --listen, "0.0.0.0:8091", --failures, "0.05"]
    environment:
      WEBHOOK_SECRET: *secret
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8091))"]

  gateway:
    <<: *bridge
    command: [run, --config, /etc/threadpage-bridge/bridge.yaml]
    environment:
      THREADPAGE_TOKEN: tp_simulated
      BRIDGE_ADMIN_TOKEN: for-the-compose-stack
      WEBHOOK_SECRET: *secret
    volumes: ["./compose/bridge.yaml:/etc/threadpage-bridge/bridge.yaml:ro"]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
      simulator: {condition: service_healthy}
      receiver: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
    volumes:
      - ./compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/bridge.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/bridge.yaml:ro
      - ../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

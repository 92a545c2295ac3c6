global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: threadpage-bridge
    static_configs:
      - targets: ["gateway:8080"]
        # Dashboards and alerts tell gateways apart by these, as they do on Kubernetes.
        labels: {namespace: compose, job: threadpage-bridge}

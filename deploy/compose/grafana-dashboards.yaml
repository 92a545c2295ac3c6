apiVersion: 1
providers:
  - name: threadpage-bridge
    type: file
    options:
      path: /etc/grafana/dashboards

"""The Grafana dashboards. The JSON files here are what `python -m dashboards` writes."""

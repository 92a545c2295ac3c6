"""The fault campaign: real replicas and brokers, judged from outside. See docs/chaos.md."""

apiVersion: v2
name: threadpage-bridge
description: ThreadPage pull feeds to Kafka exactly once, and on to signed webhooks
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"

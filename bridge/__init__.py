"""ThreadPage pull feeds to Kafka exactly once, and on to signed webhooks."""

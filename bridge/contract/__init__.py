"""What the gateway promises those who read its events: their shapes, and a sample of each type."""

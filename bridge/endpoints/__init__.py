"""The endpoint task: from the log to one receiver."""

"""The ways out of the log. Each is one folder."""

"""The notes mirror."""

"""The log above the store seam: following it, appending to it, and its dead letters."""

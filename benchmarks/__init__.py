"""Measurements. Each starts its own servers on loopback, and audits what it measured."""

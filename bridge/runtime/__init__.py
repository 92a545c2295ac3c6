"""Runs the configured tasks on their shards."""

from bridge.runtime.gateway import Gateway

__all__ = ["Gateway"]

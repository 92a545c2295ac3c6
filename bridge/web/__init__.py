"""The gateway's HTTP server."""

from bridge.web.server import listening

__all__ = ["listening"]

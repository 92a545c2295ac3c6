"""The gateway's HTTP server."""

from bridge.web.server import listening, new_token

__all__ = ["listening", "new_token"]

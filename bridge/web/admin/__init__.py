"""The admin API. Every request under its prefix needs the admin token, whatever its origin."""

from bridge.web.admin.app import PREFIX, application

__all__ = ["PREFIX", "application"]

"""Local pull feeds: ThreadPage's own protocol, served from the log."""

from bridge.outlets.pull.feeds import Busy, Expired, Page, PullFeed, PullFeeds

__all__ = ["Busy", "Expired", "Page", "PullFeed", "PullFeeds"]

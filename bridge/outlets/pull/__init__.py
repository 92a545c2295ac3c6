"""Local pull feeds: ThreadPage's own protocol, served from the log."""

from bridge.outlets.pull.feeds import Busy, Expired, PullFeed, PullFeeds, ReaderPage

__all__ = ["Busy", "Expired", "PullFeed", "PullFeeds", "ReaderPage"]

"""Local pull feeds: ThreadPage's own protocol, served from the log."""

from bridge.outlets.pull.feeds import Busy, PullFeed, PullFeeds
from bridge.outlets.pull.paging import Expired, ReaderPage

__all__ = ["Busy", "Expired", "PullFeed", "PullFeeds", "ReaderPage"]

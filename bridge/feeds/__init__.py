"""The feed task: from one ThreadPage subscription into the log."""

from bridge.feeds.commands import remains_of
from bridge.feeds.task import FeedTask

__all__ = ["FeedTask", "remains_of"]

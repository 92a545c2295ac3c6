"""The feed task: from one ThreadPage subscription into the log."""

from bridge.feeds.commands import account_in, remains_of
from bridge.feeds.task import FeedTask

__all__ = ["FeedTask", "account_in", "remains_of"]

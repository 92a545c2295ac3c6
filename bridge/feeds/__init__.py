"""The feed task: from one ThreadPage subscription into the log."""

from bridge.feeds.commands import account_in, remains_of
from bridge.feeds.repeats import Repeats
from bridge.feeds.task import FeedTask

__all__ = ["FeedTask", "Repeats", "account_in", "remains_of"]

"""ThreadPage's API, called within its limits."""

from bridge.threadpage.client import Answered, Client
from bridge.threadpage.failure import Failure
from bridge.threadpage.page import Page, Unusable
from bridge.threadpage.scheduler import Scheduler

__all__ = ["Answered", "Client", "Failure", "Page", "Scheduler", "Unusable"]

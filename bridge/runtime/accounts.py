"""Which account a feed or endpoint belongs to."""

from bridge.commands import TaskId
from bridge.config import Config
from bridge.outlets.mirror.settings import PREFIX as MIRROR_PREFIX


def account_of(task: TaskId, config: Config) -> str | None:
    """None for an endpoint of the main file, and for a feed of it that has been removed."""
    if task.kind == "feed" and task.name in config.feeds:
        return config.feeds[task.name].account
    if task.kind == "feed" and task.name in config.refused:
        return task.name
    return account_in_name(task)


def account_in_name(task: TaskId) -> str | None:
    if task.kind == "account":
        return task.name
    if task.kind == "endpoint" and task.name.startswith(MIRROR_PREFIX):
        return task.name.removeprefix(MIRROR_PREFIX)
    return task.name.partition(":")[0] if ":" in task.name else None


def is_stopped(account: str | None, config: Config) -> bool:
    """Its file is there but cannot be used, so its tasks have not left."""
    return account in config.refused and account not in config.customers

"""A mirror is not configured: each account whose feeds say `mirror_notes` has one."""

from collections import defaultdict
from typing import Literal

from bridge.commands import TaskId
from bridge.config import Config, EndpointSettings, Feed
from bridge.topics import OwnTopics

PREFIX = "mirror:"

# Asks a mirror to read a note again. It travels in the commands topic.
NOTE_CHECK = "bridge.note.check"


class MirrorSettings(EndpointSettings):
    kind: Literal["mirror"] = "mirror"
    mirrored: tuple[Feed, ...]  # of this account

    @property
    def refresh_seconds(self) -> float | None:
        return min(filter(None, (feed.mirror_refresh for feed in self.mirrored)), default=None)

    def lives_with(self) -> str:
        """It shares its account's call budget."""
        return self.mirrored[0].account

    def further_topics(self, own: OwnTopics) -> set[str]:
        return {own.commands}


def mirror_task(account: str) -> TaskId:
    return TaskId("endpoint", PREFIX + account)


def mirrors_of(config: Config) -> dict[str, MirrorSettings]:
    by_account: dict[str, list[Feed]] = defaultdict(list)
    for feed in config.feeds.values():
        if feed.mirror_notes:
            by_account[feed.account].append(feed)
    return {
        mirror_task(account).name: MirrorSettings.model_construct(
            mirrored=tuple(feeds),
            customer=account if feeds[0].of_customer else None,
            feeds=tuple(feed.name for feed in feeds),
            event_types=("note.*", NOTE_CHECK),
            start="earliest",
            concurrency=1,
        )
        for account, feeds in by_account.items()
    }

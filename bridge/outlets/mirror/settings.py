"""A mirror is not configured: each account whose feeds say `mirror_notes` has one."""

from collections import defaultdict
from typing import Literal

from bridge.config import Config, EndpointSettings, Feed
from bridge.topics import OwnTopics

# Asks the next account's mirror about a note that this one cannot find. It travels as a command.
NOTE_CHECK = "bridge.note.check"


class MirrorSettings(EndpointSettings):
    kind: Literal["mirror"] = "mirror"
    mirrored: tuple[Feed, ...]  # of this account
    others: tuple[str, ...]  # the mirroring feeds of other accounts

    def lives_with(self) -> str:
        """It shares its account's call budget."""
        return self.mirrored[0].account

    def further_topics(self, own: OwnTopics) -> set[str]:
        return {own.commands} if self.others else set()


def mirrors_of(config: Config) -> dict[str, MirrorSettings]:
    mirroring = [feed for feed in config.feeds.values() if feed.mirror_notes]
    by_account: dict[str, list[Feed]] = defaultdict(list)
    for feed in mirroring:
        by_account[feed.account].append(feed)
    return {
        f"mirror:{account}": MirrorSettings.model_construct(
            mirrored=tuple(feeds),
            others=tuple(feed.name for feed in mirroring if feed.account != account),
            feeds=tuple(feed.name for feed in feeds),
            event_types=("note.*", NOTE_CHECK),
            start="earliest",
            concurrency=1,  # so that an older read of a note never overwrites a newer one
        )
        for account, feeds in by_account.items()
    }

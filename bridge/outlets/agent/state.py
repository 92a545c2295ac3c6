"""What an agent endpoint stores beside its position. Changing it changes the stored format."""

import msgspec

from bridge.events import Message, fingerprint

SUBMISSIONS = "submission/"
REQUESTS = "request/"


class Submission(msgspec.Struct):
    """Stored before the post, so that every try is the identical one."""

    key: str
    body: str
    in_doubt_since: float | None  # the first try that may have been accepted
    principal: str = ""  # a digest of whom that try was for: keys count for each apart


class Request(msgspec.Struct, omit_defaults=True):
    """One that was accepted, and is being followed."""

    id: str
    event_id: str
    feed: str
    accepted_at: float
    cursor: str | None  # None: it was refused, so the detail is polled instead
    revision: int | None = None  # the last one published
    replies: list[str] = []  # digests of those published
    account: str | None = None  # None in format 1


class Outbox(msgspec.Struct):
    partition: int
    sequence: int = 0


def submission_key(message: Message) -> str:
    return SUBMISSIONS + fingerprint(message.source, message.id, message.replay)

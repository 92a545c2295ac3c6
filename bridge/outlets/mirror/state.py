"""What a mirror stores beside its position. Changing it changes the stored format."""

from collections.abc import Mapping

import msgspec

KEY = "mirror"


class RefreshState(msgspec.Struct, omit_defaults=True):
    """A pass over the account's notes: first the lists, then the notes that the mirror has."""

    since: float  # a note that has been read since then is not read again
    lists: bool  # False after a snapshot, which has listed the notes already
    rewrite: bool = False  # the notes topic was deleted, so unchanged notes are written too
    listed: dict[str, str | None] = {}  # by feed, the last thread done. None: all of them
    part: int = 0  # the next one of the mirror's notes
    error: str | None = None  # why a list could not be read


class MirrorState(msgspec.Struct, array_like=True):
    """Format 1 had the first two fields."""

    written: int  # records of the notes topic, to notice when that was deleted
    feeds: tuple[str, ...]
    adopted: bool = False  # all that the notes topic has of it is in the content topic too
    customer: bool = False
    sequence: int = 0  # of its last content event
    notes: int = 0  # in the content topic, to notice when that was deleted
    began: float = 0.0  # a note that was created earlier is not announced as new
    refreshed_at: float = 0.0
    refresh: RefreshState | None = None


def load(stored: Mapping[str, bytes]) -> MirrorState | None:
    return msgspec.json.decode(stored[KEY], type=MirrorState) if KEY in stored else None

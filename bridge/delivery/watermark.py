"""One stored position for all endpoints of a shard that have read to the end of the log.

Without it, each would have to commit its own whenever anyone else's events pass. The watermark
names its endpoints by a digest of the name and the stored state. So it stops applying to one as
soon as that state changes, as when a replay takes it back.
"""

import hashlib
from collections.abc import Iterable, Mapping

import msgspec

from bridge.commands import TaskId
from bridge.delivery import state as stored
from bridge.delivery.state import Position

SHARD = TaskId("shard", "self")
KEY = "watermark"
_DIGEST_BYTES = 8


class _Stored(msgspec.Struct):
    positions: list[Position] = []
    endpoints: bytes = b""


class Watermark:
    def __init__(self, positions: Iterable[Position], digests: Iterable[bytes]) -> None:
        self._positions = {position.partition: position for position in positions}
        self._digests = frozenset(digests)

    @classmethod
    def of(cls, shard_state: Mapping[str, bytes]) -> "Watermark":
        found = msgspec.json.decode(shard_state.get(KEY, b"{}"), type=_Stored)
        starts = range(0, len(found.endpoints), _DIGEST_BYTES)
        return cls(found.positions, (found.endpoints[at : at + _DIGEST_BYTES] for at in starts))

    def encode(self) -> bytes | None:
        if not self._digests:
            return None
        positions = [self._positions[partition] for partition in sorted(self._positions)]
        return msgspec.json.encode(_Stored(positions, b"".join(sorted(self._digests))))

    def covers(self, task: TaskId, state: Mapping[str, bytes]) -> bool:
        return stored.KEY in state and digest_of(task, state) in self._digests

    def state_of(self, task: TaskId, state: Mapping[str, bytes]) -> stored.EndpointState:
        """The endpoint's stored state, with its positions as far as they really are."""
        found = stored.decode(state)
        for position in found.positions if self.covers(task, state) else ():
            reached = self._positions.get(position.partition)
            if reached and not position.behind and reached.next > position.next:
                position.next = reached.next
                if not position.owed:
                    position.set_anchor(reached.anchor)
        return found


def digest_of(task: TaskId, state: Mapping[str, bytes]) -> bytes:
    named = b"%b\n%b" % (task.name.encode(), state[stored.KEY])
    return hashlib.blake2b(named, digest_size=_DIGEST_BYTES).digest()


def with_watermark(states: Mapping[TaskId, Mapping[str, bytes]], task: TaskId) -> dict[str, bytes]:
    """A task's state among those of its shard, in a form that holds outside that shard too."""
    state = dict(states.get(task, {}))
    if task.kind == "endpoint" and stored.KEY in state:
        state[stored.KEY] = stored.encode(Watermark.of(states.get(SHARD, {})).state_of(task, state))
    return state

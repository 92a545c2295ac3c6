"""Moving a task's state to another name or shard, so that it never runs in two places or in none.

    MoveOut  at the origin   freezes the state there
    MoveIn   at the target   copies it, unless the target has state of its own
    MoveEnd  at the origin   deletes it, or thaws it if it was not taken

Each step commits the next one with its effect, so a move outlives any replica.
"""

import time
from collections.abc import Callable

from bridge import feeds
from bridge.commands import Command, Home, MoveEnd, MoveIn, MoveOut, Outcome
from bridge.delivery import with_watermark
from bridge.runtime.state import read_shard
from bridge.store.seam import Log, Partition
from bridge.task import CLAIMS, MOVING, Commit, Writer

STEP_SECONDS = 24 * 3_600.0  # a move that has begun is not given up lightly

Step = Callable[[], Outcome | Command]


async def prepare(
    command: Command, action: MoveOut | MoveIn | MoveEnd, writer: Writer, log: Log, topic: str
) -> Step:
    here = command.home
    state = writer.state_of(here.task)

    def step(changes: dict[str, bytes | None], then: Outcome | Command) -> Step:
        def take() -> Outcome | Command:
            writer.queue(here.task, Commit(state=changes))
            return then

        return take

    def at(home: Home, following: MoveIn | MoveEnd) -> Command:
        return Command(command.id, home, following, time.time() + STEP_SECONDS, command.by)

    match action:
        case MoveOut(to):
            if CLAIMS not in state:
                return step({}, Outcome(False, f"{here.task.name} has no state to move."))
            if state.get(MOVING, _mark(to)) != _mark(to):
                return step({}, Outcome(False, f"{here.task.name} is already being moved."))
            return step({MOVING: _mark(to)}, at(to, MoveIn(here)))
        case MoveIn(origin):
            theirs = with_watermark(
                await read_shard(log, Partition(topic, origin.shard)), origin.task
            )
            taken = theirs.pop(MOVING, None) == _mark(here) and CLAIMS not in state
            return step({**theirs} if taken else {}, at(origin, MoveEnd(here, taken)))
        case MoveEnd(to, taken=True):
            message = f"{to.task.name} goes on from where {here.task.name} was."
            renamed_feed = here.task.kind == "feed" and here.task != to.task
            remains = feeds.remains_of(state) if renamed_feed else {}
            return step(dict.fromkeys(state) | remains, Outcome(True, message))
        case MoveEnd(to):
            ours = state.get(MOVING) == _mark(to)
            message = (
                f"{to.task.name} has state of its own, so nothing was moved. To replace that, "
                "take it out of the file, forget it, and move again."
            )
            return step({MOVING: None} if ours else {}, Outcome(False, message))


def _mark(target: Home) -> bytes:
    return f"{target.task} {target.shard}".encode()

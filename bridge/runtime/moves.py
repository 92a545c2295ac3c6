"""Moving a task's state to another name or shard, so that it never runs in two places or in none.

    MoveOut  at the origin   freezes the state there
    MoveIn   at the target   copies it, or adds an endpoint's backlog to the target's own
    MoveEnd  at the origin   deletes it, or thaws it if it was not taken

Each step commits the next one with its effect, so a move outlives any replica.
"""

import time
from collections.abc import Callable, Mapping

from bridge import feeds
from bridge.commands import Command, Home, MoveEnd, MoveIn, MoveOut, Outcome
from bridge.delivery import merged, with_watermark
from bridge.delivery.state import KEY as ENDPOINT_KEY
from bridge.runtime.state import SHARD, read_shard
from bridge.runtime.task_set import ReplicaServices
from bridge.store.seam import Partition
from bridge.task import CLAIMS, MOVING, PAUSED, Commit, Writer

STEP_SECONDS = 24 * 3_600.0  # a move that has begun is not given up lightly

Step = Callable[[], Outcome | Command]


async def prepare(
    command: Command, action: MoveOut | MoveIn | MoveEnd, services: ReplicaServices, writer: Writer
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
            partition = Partition(services.topics.state, origin.shard)
            theirs = with_watermark(await read_shard(services.store.log, partition), origin.task)
            changes: dict[str, bytes | None] = {}
            if theirs.pop(MOVING, None) == _mark(here):
                if CLAIMS not in state:
                    changes = {**theirs}
                elif _only_delivers(theirs) and _only_delivers(state):
                    ours = with_watermark(
                        {SHARD: writer.state_of(SHARD), here.task: state}, here.task
                    )
                    changes = merged(theirs, ours)
            return step(changes, at(origin, MoveEnd(here, taken=bool(changes))))
        case MoveEnd(to, taken=True):
            message = f"{to.task.name} goes on from where {here.task.name} was."
            renamed_feed = here.task.kind == "feed" and here.task != to.task
            remains = feeds.remains_of(state) if renamed_feed else {}
            return step(dict.fromkeys(state) | remains, Outcome(True, message))
        case MoveEnd(to):
            is_this_move = state.get(MOVING) == _mark(to)
            message = (
                f"{to.task.name} has state of its own, so nothing was moved. To replace that, "
                f"take it out of the file, run `threadpage-bridge {to.task.kind}s forget "
                f"{to.task.name}`, and move again."
            )
            return step({MOVING: None} if is_this_move else {}, Outcome(False, message))


def _only_delivers(state: Mapping[str, bytes]) -> bool:
    """Whether it is an endpoint's, with nothing that a merge would lose, such as agent requests."""
    known = {ENDPOINT_KEY, CLAIMS, PAUSED, "not_before"}
    return ENDPOINT_KEY in state and all(key in known or key.startswith("parked/") for key in state)


def _mark(target: Home) -> bytes:
    return f"{target.task} {target.shard}".encode()

"""Carries out a shard's commands, one at a time and each once.

The task stands still meanwhile, and starts afresh from the state that the command leaves.
"""

import asyncio
import time

import structlog

from bridge import commands, delivery, feeds
from bridge.commands import Command, Outcome, Result, done, refused, to_record
from bridge.outlets.mirror import remove_notes
from bridge.runtime import erasure, moves
from bridge.runtime.committer import Committer
from bridge.runtime.state import SHARD
from bridge.runtime.task_set import ReplicaServices, TaskSet
from bridge.store.seam import StoreError
from bridge.task import MOVING, PAUSED, Blocked, Commit, TaskId

PREPARE_SECONDS = 120.0  # the shard's other commands and changes of plan wait meanwhile
TRIES = 3  # each one that does not commit has closed the shard

_DONE = "done/"
_FAULT = "This is a fault of the gateway: see the log of the task's owner."

log = structlog.get_logger()


class Executor:
    def __init__(
        self, shard: int, services: ReplicaServices, committer: Committer, task_set: TaskSet
    ) -> None:
        self._shard = shard
        self._services = services
        self._committer = committer
        self._task_set = task_set

    def next_command(self) -> Command | None:
        state = self._committer.state_of(SHARD)
        ours = (each for each in self._services.inbox.waiting() if each.home.shard == self._shard)
        return next((each for each in ours if _DONE + each.step not in state), None)

    async def execute(self, command: Command) -> None:
        step = await self._prepare_or_refuse(command)
        try:
            end = self._queue_with_result(command, step)
        except StoreError:
            raise
        except Exception:  # or it would end each owner in turn. What it queued has been dropped
            log.exception("command failed", task=str(command.home.task))
            end = self._queue_with_result(command, refused(_FAULT))
        await self._committer.flush()
        self._services.rename_guard.invalidate()
        if isinstance(end, Outcome):
            about = {"task": str(command.home.task), "by": command.by, "result": end.message}
            log.info("command", action=type(command.action).__name__, **about)

    def _queue_with_result(self, command: Command, step: moves.Step) -> Outcome | Command:
        with self._committer.together():
            end = step()
            answer = to_record(Result(command.id, end) if isinstance(end, Outcome) else end)
            commit = Commit({self._services.inbox.partition: [answer]}, self._remember(command))
            self._committer.queue(SHARD, commit)
        return end

    async def _prepare_or_refuse(self, command: Command) -> moves.Step:
        """A move or erasure that has begun is tried again for as long as the store fails."""
        has_begun = command.is_later_step
        if self._services.inbox.count_try(command) > TRIES and not has_begun:
            return refused("The store did not take the command's changes: see the owner's log.")
        try:
            async with asyncio.timeout(None if has_begun else PREPARE_SECONDS):
                return await self._prepare(command)
        except StoreError as error:
            if has_begun:
                raise
            return refused(str(error))
        except Blocked as error:
            return refused(str(error))
        except TimeoutError:
            return refused(f"The command did not end within {PREPARE_SECONDS:g} s. Try again.")
        except Exception:
            log.exception("command failed", task=str(command.home.task))
            return refused(_FAULT)

    async def _prepare(self, command: Command) -> moves.Step:
        services, task_id, action = self._services, command.home.task, command.action
        match action:
            case commands.DiscardLetters():
                return await self._discard(action)
            case commands.Erase():
                return await self._erase(command, action)
            case commands.EraseEnd():
                return await erasure.delete_records(command, action, services, self._committer)
        task = await self._task_set.suspend(task_id)
        match action:
            case commands.MoveOut() | commands.MoveIn() | commands.MoveEnd():
                return await moves.prepare(command, action, services, self._committer)
            case commands.Forget():
                return self._forget(task_id, await self._remove_notes(task_id))
            case commands.Pause() if MOVING in self._committer.state_of(task_id):
                return refused(f"{task_id.name} is being moved. Pause it once it has arrived.")
            case commands.Pause():
                return self._setting(task_id, {PAUSED: b"1"}, done(f"{task_id.name} is paused."))
        if task is None:
            return refused(f"The replica that owns {task_id.name} does not have it in its file.")
        # An action that is neither handled above nor a `TaskAction` is a type error here.
        effect = await task().apply_command(command.id, action)
        if isinstance(action, commands.Resume):
            return self._setting(task_id, {PAUSED: None}, effect)
        return effect

    async def _discard(self, action: commands.DiscardLetters) -> commands.Effect:
        letters = self._services.letters
        await letters.catch_up()
        kept = [each async for each in letters.load(action.ids, bodies=False)]

        def discard() -> Outcome:
            tombstones = [record for each in kept for record in each.tombstones()]
            self._committer.queue(SHARD, Commit({letters.partition: tombstones}))
            return Outcome(True, f"Discarded {len(kept):,}.", len(kept))

        return discard

    async def _erase(self, command: Command, action: commands.Erase) -> moves.Step:
        services, tasks, notes = self._services, erasure.tasks_here(command, action), 0
        for task in filter(services.rename_guard.is_configured, tasks):
            return refused(
                f"Replica {services.replica} has {task.kind} {task.name} in its configuration. "
                "Run the command again once the account has left every replica."
            )
        for task in tasks:
            await self._task_set.suspend(task)
            notes += await self._remove_notes(task)
        return erasure.delete_state(command, action, services, self._committer, notes)

    async def _remove_notes(self, task: TaskId) -> int:
        """None, unless the task is a mirror."""
        services = self._services
        return await remove_notes(
            services.store,
            services.topics,
            services.contents,
            self._committer,
            task,
            services.rename_guard.is_configured,
        )

    def _forget(self, task: TaskId, notes: int) -> commands.Effect:
        state = self._committer.state_of(task)
        remains = (feeds if task.kind == "feed" else delivery).remains_of(state)
        message = f"{task.name} is forgotten. Whenever it is configured, it starts as a new one."
        if notes:
            message += f" Mirrored notes deleted: {notes:,}."
        return self._setting(task, dict.fromkeys(state) | remains, done(message))

    def _setting(
        self, task: TaskId, changes: dict[str, bytes | None], effect: commands.Effect
    ) -> commands.Effect:
        def change() -> Outcome:
            self._committer.queue(task, Commit(state=changes))
            return effect()

        return change

    def _remember(self, command: Command) -> dict[str, bytes | None]:
        """That it is done, until it has long expired."""
        state, long_ago = self._committer.state_of(SHARD), time.time() - 3_600
        expired = [key for key in state if key.startswith(_DONE) and int(state[key]) < long_ago]
        return dict.fromkeys(expired) | {_DONE + command.step: b"%d" % command.expires}

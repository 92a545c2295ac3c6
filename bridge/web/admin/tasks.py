"""Commands for feeds and endpoints. Whatever changes state is left to the task's owner."""

import time
import uuid
from collections.abc import Iterator

from bridge import commands
from bridge.commands import Outcome, TaskAction, TaskKind
from bridge.runtime.operations import Receipt
from bridge.web.admin import spans
from bridge.web.admin.route import AdminRequest, Ask, Moment, Name, Route, Text


class Move(Ask, frozen=True):
    to: Name


class Skip(Ask, frozen=True):
    event_id: Text | None = None


class Replay(Ask, frozen=True):
    since: Moment
    until: Moment | None = None
    new_ids: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.since >= time.time() or (self.until is not None and self.since >= self.until):
            raise ValueError("since must be in the past, and before until")


class ReplayReceipt(Receipt, frozen=True):
    warning: str | None = None


def at_once(outcome: Outcome) -> Receipt:
    """For what needs no owner."""
    return Receipt(str(uuid.uuid4()), outcome)


async def snapshot(request: AdminRequest, ask: Ask) -> Receipt:
    return await request.operations.command(request.task("feed"), commands.Snapshot())


async def skip(request: AdminRequest, ask: Skip) -> Receipt:
    return await request.operations.command(request.task("endpoint"), commands.Skip(ask.event_id))


async def replay(request: AdminRequest, ask: Replay) -> ReplayReceipt:
    config, log = request.gateway.config, request.services.store.log
    endpoint = request.settings_of(request.path["name"])
    topics = config.topics_of(endpoint).difference(config.own_topics.compacted)
    warning = None
    if not await spans.reaches(log, topics, ask.since):
        warning = "The log no longer reaches back that far: the replay starts at its oldest event."
    if ask.dry_run:
        count, whole = await spans.count(log, config, endpoint, ask.since, ask.until or time.time())
        message = f"Events to send again: {'' if whole else 'at least '}{count:,}. None was sent."
        receipt = at_once(Outcome(True, message, count))
    else:
        action = commands.Replay(ask.since, ask.until, ask.new_ids)
        receipt = await request.operations.command(request.task("endpoint"), action)
    return ReplayReceipt(receipt.id, receipt.outcome, warning)


async def result(request: AdminRequest, ask: Ask) -> Receipt:
    return await request.operations.receipt(request.path["id"])


def _common_routes(kind: TaskKind) -> Iterator[Route]:
    def plain(verb: str, summary: str, action: TaskAction) -> Route:
        async def send(request: AdminRequest, ask: Ask) -> Receipt:
            return await request.operations.command(request.task(kind), action)

        return Route("POST", f"{prefix}/{verb}", summary, send)

    async def move(request: AdminRequest, ask: Move) -> Receipt:
        return await request.operations.move(request.task(kind), ask.to)

    async def forget(request: AdminRequest, ask: Ask) -> Receipt:
        return await request.operations.forget(request.task(kind))

    prefix = f"/{kind}s/{{name}}"
    yield plain("pause", f"Stop the {kind} until it is resumed", commands.Pause())
    yield plain("resume", f"Lift the {kind}'s pause", commands.Resume())
    yield plain("retry", "Try again now", commands.Retry())
    yield Route("POST", f"{prefix}/move", f"Hand the {kind}'s state to a new name or place", move)
    yield Route("POST", f"{prefix}/forget", f"Delete the {kind}'s state", forget)


ROUTES = [
    *_common_routes("feed"),
    *_common_routes("endpoint"),
    Route("POST", "/feeds/{name}/snapshot", "Publish an event for each note", snapshot),
    Route("POST", "/endpoints/{name}/skip", "Make a failing event a dead letter", skip),
    Route("POST", "/endpoints/{name}/replay", "Send a span of the log again", replay),
    Route("GET", "/commands/{id}", "Wait for the result of a queued command", result),
]

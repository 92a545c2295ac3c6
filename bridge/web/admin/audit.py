"""Who ran which command. The commands topic is the record, so every replica gives the same."""

from collections.abc import Iterator, Sequence

import msgspec

from bridge.commands import Command, Outcome, Performed, Result, from_value, words_for
from bridge.log.search import Search as LogSearch
from bridge.log.search import spans_since
from bridge.runtime.accounts import account_of
from bridge.runtime.operations import ensure_known
from bridge.store.seam import Entry, Partition
from bridge.web.admin.callers import ADMIN
from bridge.web.admin.route import AdminRequest, Ask, Limit, Moment, Name, OffsetCursor, Route

SEARCH_SECONDS = 30.0
_FIRST_STRETCH = 1_024


class AuditQuery(Ask, frozen=True):
    limit: Limit = 50
    cursor: OffsetCursor | None = None
    name: Name | None = None
    account: Name | None = None
    by: Name | None = None
    since: Moment = 0.0


class AuditEntry(msgspec.Struct):
    id: str
    time: float
    by: str | None  # None if the replica that was asked ran an earlier release
    command: str
    kind: str
    name: str
    outcome: Outcome | None = None  # while it is queued, or if no owner took it in time


class Audit(msgspec.Struct, frozen=True):
    items: list[AuditEntry]
    next_cursor: str | None


async def audit(request: AdminRequest, ask: AuditQuery) -> Audit:
    """Every page is searched from the end, because a command's result comes after the command."""
    services, config = request.services, request.gateway.config
    outcomes: dict[str, Outcome] = {}

    def pick(partition: Partition, entries: Sequence[Entry]) -> Iterator[tuple[Entry, AuditEntry]]:
        for entry in entries:
            item = from_value(entry.value)
            if isinstance(item, Result | Performed):
                outcomes[item.id] = item.outcome
            if isinstance(item, Command | Performed) and (words := words_for(item)):
                task = item.task if isinstance(item, Performed) else item.home.task
                if (
                    (ask.cursor is None or entry.offset < int(ask.cursor))
                    and ask.name in (None, task.name)
                    and ask.by in (None, item.by)
                    and ask.account in (None, account_of(task, config))
                ):
                    yield entry, AuditEntry(item.id, entry.time, item.by, words, *task)

    spans = await spans_since(services.store.log, [services.topics.commands], ask.since)
    search = LogSearch(services.store.log, services.budget, spans, pick, _FIRST_STRETCH)
    found = await search.newest(ask.limit, SEARCH_SECONDS)
    items = {each.id: each for each in found}  # a command may have been appended twice
    if not (items or ask.cursor):
        request.ensure_account(ask.account)
        ensure_known("operator", ask.by, [ADMIN, *config.operators])
        ensure_known("feed or endpoint", ask.name, [task.name for task in request.gateway.plans])
    for each in items.values():
        each.outcome = outcomes.get(each.id)
    return Audit([*items.values()], next(map(str, search.remaining().values()), None))


ROUTES = [Route("GET", "/audit", "Who ran which command, newest first", audit)]

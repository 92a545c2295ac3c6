"""The cluster's status. Its counts cover all tasks, whichever page is asked for."""

import time
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from bridge.runtime.overview import TaskView, overview
from bridge.web.admin.route import AdminRequest, Ask, Name, Route


class StatusQuery(Ask, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1_000)] = 100
    cursor: Annotated[str, Meta(pattern="^(feed|endpoint)/")] | None = None
    kind: Literal["feed", "endpoint"] | None = None
    name: Name | None = None
    needs_person: bool = False

    def takes(self, view: TaskView) -> bool:
        return (
            self.kind in (None, view.kind)
            and self.name in (None, view.name)
            and (not self.needs_person or view.condition.who is not None)
        )


class ReaderView(msgspec.Struct, frozen=True):
    name: str
    waiting_polls: int
    last_poll_age_seconds: float | None


class Status(msgspec.Struct, frozen=True):
    time: float
    replica: str | None  # the one that answers, once it has reached its store
    store_up: bool
    config_refused: bool
    needs_person: int  # of all tasks
    total: int  # of those that match the query
    tasks: list[TaskView]
    next_cursor: str | None
    readers: list[ReaderView]  # as this replica serves them: they have no owner


async def status(request: AdminRequest, ask: StatusQuery) -> Status:
    gateway = request.gateway
    views = overview(gateway)
    rest = matching = list(filter(ask.takes, views))
    if ask.cursor:
        after = _rank(*ask.cursor.split("/", 1))
        rest = [view for view in matching if _rank(view.kind, view.name) > after]
    page = rest[: ask.limit]
    (refused,) = gateway.metrics.config_refused.collect()
    return Status(
        time=time.time(),
        replica=gateway.services.replica if gateway.services else None,
        store_up=gateway.store_is_up,
        config_refused=bool(refused.samples[0].value),
        needs_person=sum(view.condition.who is not None for view in views),
        total=len(matching),
        tasks=page,
        next_cursor=f"{page[-1].kind}/{page[-1].name}" if len(rest) > len(page) else None,
        readers=[
            ReaderView(feed.name, feed.polls, feed.polled_at and time.time() - feed.polled_at)
            for feed in (gateway.pull_feeds.by_name.values() if gateway.pull_feeds else ())
        ],
    )


def _rank(kind: str, name: str) -> tuple[bool, str]:
    return kind != "feed", name


ROUTES = [Route("GET", "/status", "Feeds, then endpoints, and who must do what", status)]

"""The cluster's status. Its counts cover all that the account filter leaves, whatever the page."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from bridge.commands import TaskId
from bridge.concurrency import within
from bridge.runtime import Gateway
from bridge.runtime.accounts import account_of
from bridge.runtime.activity import BUCKET_SECONDS, Bucket
from bridge.runtime.overview import Fault, TaskView
from bridge.web.admin.callers import Caller
from bridge.web.admin.route import AdminRequest, Ask, Name, Offset, Route, Search

FAULTS_SHOWN = 100
REMOVED_ENDPOINTS_SECONDS = 5.0  # for which an answer waits until those have been looked for


class StatusQuery(Ask, frozen=True):
    """`cursor` pages in the order of names, and `offset` in either order."""

    limit: Annotated[int, Meta(ge=1, le=1_000)] = 100
    cursor: Annotated[str, Meta(pattern="^(feed|endpoint)/")] | None = None
    offset: Offset = 0
    order: Literal["name", "urgency"] = "name"
    kind: Literal["feed", "endpoint"] | None = None
    name: Name | None = None
    account: Name | None = None
    search: Search | None = None
    needs_person: bool = False

    def __post_init__(self) -> None:
        if self.cursor and self.order != "name":
            raise ValueError("cursor goes with order=name: use offset")


class ReaderView(msgspec.Struct, frozen=True):
    name: str
    waiting_polls: int
    last_poll_age_seconds: float | None


class KindCounts(msgspec.Struct, frozen=True):
    total: int
    not_running: int


class Status(msgspec.Struct, frozen=True):
    time: float
    replica: str | None  # the one that answers, once it has reached its store
    you: Caller
    store_up: bool
    config_refused: bool
    all_clear: bool
    needs_person: int  # tasks and faults that need an operator, or the owner of a main account
    needs_customer: int
    faults: list[Fault]
    counts: dict[str, KindCounts]
    total: int  # of the tasks that match the query
    tasks: list[TaskView]
    next_cursor: str | None
    readers: list[ReaderView]  # as this replica serves them: they have no owner


class RecentActivity(msgspec.Struct, frozen=True):
    bucket_seconds: int
    buckets: list[Bucket]


async def status(request: AdminRequest, ask: StatusQuery) -> Status:
    gateway = request.gateway
    if gateway.store_is_up:
        await within(REMOVED_ENDPOINTS_SECONDS, gateway.overview.departures.up_to_date.wait())
    snapshot, config = gateway.overview.snapshot(), gateway.config
    tasks, unsettled, faults = snapshot.tasks(), snapshot.unsettled(), snapshot.faults()
    if account := ask.account:
        tasks = {task for task in tasks if account_of(task, config) == account}
        unsettled = {task: view for task, view in unsettled.items() if task in tasks}
        faults = [fault for fault in faults if fault.account in (None, account)]
        if not tasks:
            request.ensure_account(account)
    matching = _matching(tasks, unsettled, ask)
    page, has_more = _page(matching, unsettled, ask)
    needs = Counter([view.needs for view in unsettled.values() if view.needs])
    needs.update(fault.needs for fault in faults)
    return Status(
        time=snapshot.time,
        replica=gateway.services.replica if gateway.services else None,
        you=request.caller,
        store_up=gateway.store_is_up,
        config_refused=gateway.overview.config_is_refused(),
        all_clear=not needs,
        needs_person=needs.total() - needs["customer"],
        needs_customer=needs["customer"],
        faults=faults[:FAULTS_SHOWN],
        counts=_counts(tasks, unsettled),
        total=len(matching),
        tasks=[unsettled.get(task) or snapshot.view(task) for task in page],
        next_cursor=str(page[-1]) if has_more and ask.order == "name" else None,
        readers=_readers(gateway, ask),
    )


async def activity(request: AdminRequest, ask: Ask) -> RecentActivity:
    task = request.operations.home_of(request.task("endpoint")).task
    return RecentActivity(
        BUCKET_SECONDS, request.gateway.board.activity_of(task).buckets(time.time())
    )


def _matching(
    tasks: set[TaskId], unsettled: Mapping[TaskId, TaskView], ask: StatusQuery
) -> set[TaskId]:
    if ask.needs_person:
        tasks = {task for task, view in unsettled.items() if view.needs}
    if ask.name:
        tasks = tasks & {TaskId("feed", ask.name), TaskId("endpoint", ask.name)}
    if ask.kind:
        tasks = {task for task in tasks if task.kind == ask.kind}
    if part := (ask.search or "").lower():
        tasks = {task for task in tasks if part in task.name.lower()}
    return tasks


def _page(
    tasks: set[TaskId], unsettled: Mapping[TaskId, TaskView], ask: StatusQuery
) -> tuple[list[TaskId], bool]:
    def by_urgency(task: TaskId) -> tuple[int, bool, str]:
        view = unsettled.get(task)
        rank = 3 if view is None else 2 if not view.needs else int(view.needs == "customer")
        return rank, *_by_name(task)

    if ask.cursor:
        after = _by_name(TaskId.parse(ask.cursor))
        tasks = {task for task in tasks if _by_name(task) > after}
    key: Callable[[TaskId], tuple[int | str, ...]] = _by_name if ask.order == "name" else by_urgency
    end = ask.offset + ask.limit
    return heapq.nsmallest(end, tasks, key)[ask.offset :], len(tasks) > end


def _by_name(task: TaskId) -> tuple[bool, str]:
    return task.kind != "feed", task.name


def _counts(tasks: set[TaskId], unsettled: Mapping[TaskId, TaskView]) -> dict[str, KindCounts]:
    totals = Counter([task.kind for task in tasks])
    stopped = Counter(v.kind for v in unsettled.values() if v.condition.state != "running")
    return {
        "feed": KindCounts(totals["feed"], stopped["feed"]),
        "endpoint": KindCounts(totals["endpoint"], stopped["endpoint"]),
    }


def _readers(gateway: Gateway, ask: StatusQuery) -> list[ReaderView]:
    """As many as there may be tasks on a page."""
    prefix, part = f"{ask.account}:" if ask.account else "", (ask.search or "").lower()
    feeds = gateway.pull_feeds.by_name if gateway.pull_feeds else {}
    names = [name for name in feeds if name.startswith(prefix) and part in name.lower()]
    return [
        ReaderView(feed.name, feed.polls, feed.polled_at and time.time() - feed.polled_at)
        for feed in map(feeds.__getitem__, names[: max(ask.limit, 100)])
    ]


ROUTES = [
    Route("GET", "/status", "Feeds, then endpoints, and who must do what", status),
    Route("GET", "/endpoints/{name}/activity", "Recent deliveries and failures", activity),
]

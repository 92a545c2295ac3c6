"""Follows accepted requests to their end. They take turns at the few waits that a principal has."""

import asyncio
import hashlib
import itertools
import time

import msgspec

from bridge.backoff import Backoff
from bridge.delivery.kind import Answer
from bridge.events import Event
from bridge.outlets.agent.api import MAX_ANSWER_BYTES, AgentApi, CallFailed, Detail
from bridge.outlets.agent.outbox import ReplyPublisher
from bridge.outlets.agent.settings import AgentSettings
from bridge.outlets.agent.state import REQUESTS, Request
from bridge.task import Context

LONGEST_WAIT = 30
SHARED_WAIT = 10  # at most, once every slot is taken
EARLY_SHARE = 0.5  # of a wait's time: an answer that comes sooner is early
QUICK_REVISIONS = 10  # in a row, after which a request is read about twice a second
RETRY = Backoff(first=0.5, longest=30.0)
POLL_SECONDS = 15.0  # for a request whose wait cursor was refused
MOST_PAGES = 100
GRACE_SECONDS = 3_600.0  # after `follow_for`, for one last look to succeed


class Waits:
    """The wait slots of one principal, given out in the order asked."""

    def __init__(self, slots: int) -> None:
        self.turn = asyncio.Semaphore(slots)
        self.turn_to_look = asyncio.Semaphore(slots)
        self.held_until = 0.0
        self.requests = 0
        self._slots = slots

    def seconds(self) -> int:
        """Shorter as more requests share the slots."""
        if self.requests < self._slots:
            return LONGEST_WAIT
        return max(1, min(SHARED_WAIT, LONGEST_WAIT * self._slots // self.requests))


class _Pace:
    """Slows the waits for one request while the service keeps answering them early."""

    def __init__(self) -> None:
        self.early = 0  # waits in a row
        self.fruitless = 0  # the last of those, since the last new revision

    def count(self, *, was_early: bool) -> None:
        self.early, self.fruitless = (self.early + 1, self.fruitless + 1) if was_early else (0, 0)

    def pause(self) -> float:
        if self.fruitless > 1:
            return RETRY.after(self.fruitless - 1)
        return RETRY.after(1) if self.early > QUICK_REVISIONS else 0.0


class Following:
    def __init__(
        self,
        context: Context,
        endpoint: AgentSettings,
        api: AgentApi,
        publisher: ReplyPublisher,
        waits: Waits,
    ) -> None:
        self.more = asyncio.Event()  # the state has requests that are not followed yet
        self.failure: Answer | None = None  # of the last call
        self._context = context
        self._follow_for = endpoint.follow_for
        self._api = api
        self._publisher = publisher
        self._waits = waits
        self._followed: set[str] = set()

    @property
    def count(self) -> int:
        return len(self._followed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                self.more.clear()
                for key, stored in self._context.state.items():
                    if key.startswith(REQUESTS) and key not in self._followed:
                        self._followed.add(key)
                        request = msgspec.json.decode(stored, type=Request)
                        group.create_task(self._follow(key, request), name=f"follow {key}")
                await self.more.wait()

    async def _follow(self, key: str, request: Request) -> None:
        self._waits.requests += 1
        try:
            for failures in itertools.count(1):
                try:
                    await self._until_the_end(request)
                    return
                except CallFailed as failure:
                    if reason := await self._gives_up(request, failure.answer):
                        self._end(request, [], reason)
                        return
                    await asyncio.sleep(RETRY.after(failures))
        finally:
            self._waits.requests -= 1
            self._followed.discard(key)

    async def _until_the_end(self, request: Request) -> None:
        waits, changed = self._waits, True  # it may have changed while nobody followed it
        pace = _Pace()
        while True:
            if changed or self._overdue(request) > 0:
                known = request.revision
                async with waits.turn_to_look:
                    await self._may_call()
                    if await self._look(request):
                        return
                if request.revision != known:
                    pace.fruitless = 0
            if request.cursor is None:
                await asyncio.sleep(POLL_SECONDS)
                continue
            async with waits.turn:
                seconds = waits.seconds()
                if pause := pace.pause():  # in the slot, so that more requests make no more calls
                    await asyncio.sleep(min(pause, seconds))
                await self._may_call()
                early_until = time.monotonic() + EARLY_SHARE * seconds
                changed = await self._wait(request, request.cursor, seconds)
                pace.count(was_early=time.monotonic() < early_until)

    async def _may_call(self) -> None:
        while (left := self._waits.held_until - time.monotonic()) > 0:
            await asyncio.sleep(left)
        await self._context.writer.room()

    async def _wait(self, request: Request, cursor: str, seconds: int) -> bool:
        try:
            waited = await self._api.wait(request.id, cursor, seconds)
        except CallFailed as failure:
            if failure.answer.status not in (400, 410, 422):
                raise
            request.cursor = None  # no other route is known to give one
            return True
        request.cursor = waited.cursor
        return waited.changed

    async def _look(self, request: Request) -> bool:
        """Publish what is new. True if that was the end."""
        detail, events = await self._api.detail(request.id), []
        self.failure = None
        if request.revision is None or detail.revision > request.revision:
            states = msgspec.structs.asdict(detail)
            events.append(self._publisher.event(request, "updated", states, detail.revision))
            if detail.response_state == "responded" and not detail.content_purged:
                replies = await self._new_replies(request)
                events += self._publisher.responded(request, detail.revision, [*replies.values()])
                request.replies += replies
            request.revision = detail.revision
        if reason := _end_of(detail) or ("timed_out" if self._overdue(request) > 0 else None):
            self._end(request, events, reason)
        elif events:
            self._publisher.publish(request, events, ended=False)
        return reason is not None

    async def _new_replies(self, request: Request) -> dict[str, bytes]:
        """A reply has no known ID, so it is known by its content and its place among twins."""
        replies: dict[str, bytes] = {}
        cursor, size = None, 0
        for _ in range(MOST_PAGES):
            page = await self._api.replies(request.id, cursor)
            for row in map(bytes, page.results):
                digest, size = hashlib.sha256(row).hexdigest()[:16], size + len(row)
                while digest in replies:
                    digest += "'"
                replies[digest] = row
            if not (cursor := page.next_cursor):
                return {
                    digest: row for digest, row in replies.items() if digest not in request.replies
                }
            if size > MAX_ANSWER_BYTES:
                break
        raise CallFailed(Answer("hopeless", text="too_many_replies"))

    async def _gives_up(self, request: Request, answer: Answer) -> str | None:
        if wait := answer.retry_after or answer.status == 429:
            self._waits.held_until = max(self._waits.held_until, time.monotonic() + wait)
        if answer.outcome == "hopeless":
            return answer.text
        if answer.status == 404 and await self._api.may_read():  # else it is not about the request
            return "not_found"
        self.failure = answer if answer.status != 429 else self.failure
        return "unreadable" if self._overdue(request) > GRACE_SECONDS else None

    def _overdue(self, request: Request) -> float:
        return time.time() - request.accepted_at - self._follow_for

    def _end(self, request: Request, events: list[Event], reason: str) -> None:
        ended = self._publisher.event(request, "ended", {"reason": reason})
        self._publisher.publish(request, [*events, ended], ended=True)
        self._context.metrics.requests_ended.labels(self._context.id.name, reason).inc()


def _end_of(detail: Detail) -> str | None:
    match detail:
        case Detail(content_purged=True):
            return "purged"
        case Detail(response_state="closed_without_reply"):
            return "closed_without_reply"
        case Detail(execution_state="failed"):
            return "failed"
        case Detail(execution_state="settled", response_state="responded"):
            return "responded"
    return None

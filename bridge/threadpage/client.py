"""Calls to ThreadPage with one token. Each waits for its turn, has a deadline, and never raises."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import cache, partial
from typing import Annotated, TypeVar
from urllib.parse import quote

import msgspec
import orjson
from pydantic import SecretStr
from yarl import URL

from bridge.byte_budget import ByteBudget
from bridge.config import Tls
from bridge.events import fingerprint
from bridge.http import Access, HttpError, Pools, header_lines
from bridge.metrics import Metrics
from bridge.threadpage.budget import Call, CallKind, Scope
from bridge.threadpage.download import SMALL_BYTES, Download
from bridge.threadpage.failure import INVALID_ANSWER, UNREACHABLE, Failure, parse_failure
from bridge.threadpage.notes import LIST_LIMIT, ListedNote, ListedThread, Listing, Note, parse_note
from bridge.threadpage.page import MAX_PAGE_BYTES, Page, parse_page
from bridge.threadpage.scheduler import Hold, Scheduler

T = TypeVar("T")

ANSWER_SECONDS = 15.0  # ThreadPage ends a call after 10 s; a poll's wait comes on top
_BUSY_SECONDS = 1.0  # after a 429 that does not say how long
_PLAIN = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch


def subscription_request(event_types: Sequence[str]) -> str:
    return orjson.dumps({"kind": "pull", "event_types": event_types}).decode()


class Answered(msgspec.Struct, frozen=True):
    page: Page
    early: bool  # it came before the wait that was asked for had passed


class _Subscription(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,200}\Z")]


class _Created(msgspec.Struct):
    subscription: _Subscription


class Client:
    def __init__(
        self,
        pools: Pools,
        scheduler: Scheduler,
        metrics: Metrics,
        account: str,
        api_url: str,
        token: SecretStr,
        *,
        proxy: SecretStr | None = None,
        tls: Tls | None = None,
        budget: ByteBudget | None = None,
    ) -> None:
        url = URL(api_url)
        self._api_url, self._prefix = api_url, url.raw_path.rstrip("/")
        self._pool = pools.of(url, Access(proxy, tls))
        self._memory = budget or ByteBudget()
        self._now = asyncio.get_running_loop().time
        self._scheduler = scheduler
        self._counter = cache(partial(metrics.calls.labels, account))
        self._limit_wait = metrics.limit_wait.labels(account)
        self._authorization = header_lines({"Authorization": f"Bearer {token.get_secret_value()}"})
        self._token = token
        self._fingerprint = fingerprint(token.get_secret_value())
        self._calls = {kind: Call(self._fingerprint, kind) for kind in CallKind}

    async def create_subscription(self, operation_id: str, body: str) -> str | Failure:
        """The subscription's ID. The same operation and body again give the same subscription."""
        return await self._call(
            CallKind.WRITE,
            "/subscriptions",
            lambda answer, _: msgspec.json.decode(answer, type=_Created).subscription.id,
            headers=header_lines(
                {"Operation-Id": operation_id, "Content-Type": "application/json"}
            ),
            body=body.encode(),
        )

    async def resume(self, subscription_id: str, operation_id: str) -> Failure | None:
        return await self._call(
            CallKind.WRITE,
            f"/subscriptions/{_escaped(subscription_id)}/resume",
            lambda *_: None,
            headers=header_lines({"Operation-Id": operation_id}),
            body=b"",
        )

    async def read(
        self,
        subscription_id: str,
        after: str | None = None,
        wait: int = 0,
        held: AsyncExitStack | None = None,
    ) -> Answered | Failure:
        """The page after a cursor or, with none, the current cursor.

        A large page's memory is reserved from the budget until it is parsed, or `held` ends.
        """
        query = f"?after={_escaped(after)}&wait={wait}" if after else ""
        return await self._call(
            CallKind.WAIT if wait else CallKind.READ,
            f"/subscriptions/{_escaped(subscription_id)}/events{query}",
            lambda answer, seconds: Answered(parse_page(answer), early=seconds < wait * 0.9),
            wait=wait,
            held=held,
        )

    async def list_threads(self, cursor: str | None) -> Listing[ListedThread] | Failure:
        return await self._list("/threads?state=all&", cursor, Listing[ListedThread])

    async def list_notes(self, thread_id: str, cursor: str | None) -> Listing[ListedNote] | Failure:
        route = f"/threads/{_escaped(thread_id)}/notes?"
        return await self._list(route, cursor, Listing[ListedNote])

    async def read_note(self, note_id: str) -> Note | Failure:
        route = f"/notes/{_escaped(note_id)}"
        return await self._call(CallKind.BACKGROUND, route, lambda answer, _: parse_note(answer))

    @contextmanager
    def sharing_slots(self) -> Iterator[Callable[[], int]]:
        """Count as one of the account's feeds. Gives how long a poll may wait at present."""
        scheduler = self._scheduler
        scheduler.feeds += 1
        try:
            yield lambda: scheduler.budget.poll_wait(scheduler.feeds)
        finally:
            scheduler.feeds -= 1

    def hold(self) -> Hold | None:
        """Why this token may not read for a good while."""
        return self._scheduler.long_hold(self._calls[CallKind.READ])

    async def _list(self, route: str, cursor: str | None, shape: type[T]) -> T | Failure:
        route += f"limit={LIST_LIMIT}" + (f"&cursor={_escaped(cursor)}" if cursor else "")
        return await self._call(
            CallKind.BACKGROUND, route, lambda answer, _: msgspec.json.decode(answer, type=shape)
        )

    async def _call(
        self,
        kind: CallKind,
        route: str,
        parse: Callable[[bytes, float], T],
        *,
        headers: str = "",
        body: bytes | None = None,
        wait: int = 0,
        held: AsyncExitStack | None = None,
    ) -> T | Failure:
        download = Download(self._memory, MAX_PAGE_BYTES)
        try:
            while True:
                result = await self._attempt(kind, route, parse, headers, body, wait, download)
                if not download.was_cut_short:
                    break
                await download.start_again()
            if held and download.reservation:
                held.push_async_exit(download.reservation.pop_all())
            return result
        finally:
            if download.reservation:
                await download.reservation.aclose()

    async def _attempt(
        self,
        kind: CallKind,
        route: str,
        parse: Callable[[bytes, float], T],
        headers: str,
        body: bytes | None,
        wait: int,
        download: Download,
    ) -> T | Failure:
        call, patience = self._calls[kind], wait + ANSWER_SECONDS
        self._limit_wait.inc(await self._scheduler.take_turn(call))
        result: T | Failure
        started = self._now()
        try:
            response = await self._pool.request(
                self._prefix + route,
                self._authorization + headers,
                body,
                deadline=started + patience,
                limit=SMALL_BYTES,
                admit=download.admit,
            )
            if 200 <= response.status < 300:
                result = parse(download.whole_body(response), self._now() - started)
            else:
                result = parse_failure(response, self._token.get_secret_value(), self._api_url)
                if response.status == 429:  # while the slot is held, so that no call slips through
                    self._start_hold(result, kind)
        except TimeoutError:
            result = Failure(UNREACHABLE, f"no answer within {patience:g} s")
        except HttpError as error:
            result = Failure(UNREACHABLE, str(error), advice=error.advice or None)
        except (ValueError, RecursionError) as error:
            result = Failure(INVALID_ANSWER, str(error))
        finally:
            self._scheduler.end_turn(call)
        self._counter("ok" if download.was_cut_short else _outcome(result)).inc()
        return result

    def _start_hold(self, failure: Failure, kind: CallKind) -> None:
        whole_account = failure.scope == "owner" or failure.code == "quota_exhausted"
        scope = Scope(
            token=None if whole_account else self._fingerprint,
            writes_only=kind is CallKind.WRITE and "write" in (failure.reason or ""),
        )
        self._scheduler.hold(scope, failure.retry_after or _BUSY_SECONDS, failure.code)


def _escaped(text: str) -> str:
    return text if _PLAIN(text) else quote(text, safe="")


def _outcome(result: object) -> str:
    match result:
        case Failure(status=None, code=code):
            return code
        case Failure(status=429):
            return "rate_limited"
        case Failure(status=int(status)):
            return "server_error" if status >= 500 else "refused"
    return "ok"

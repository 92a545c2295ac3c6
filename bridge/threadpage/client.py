"""Calls to ThreadPage with one token. Each waits for its turn, has a deadline, and never raises."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, TypeVar

import aiohttp
import msgspec
import orjson
from pydantic import SecretStr
from yarl import URL

from bridge.events import fingerprint
from bridge.metrics import Metrics
from bridge.threadpage.budget import Call, Kind, Scope
from bridge.threadpage.failure import INVALID_ANSWER, UNREACHABLE, Failure, parse_failure
from bridge.threadpage.page import MAX_PAGE_BYTES, Page, parse_page
from bridge.threadpage.scheduler import Hold, Scheduler

T = TypeVar("T")

ANSWER_SECONDS = 15.0  # ThreadPage ends a call after 10 s; a poll's wait comes on top
_BUSY_SECONDS = 1.0  # after a 429 that does not say how long


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # the schedulers bound the calls
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"threadpage-bridge/{version('threadpage-bridge')}"},
    )


def subscription_request(event_types: Sequence[str]) -> str:
    return orjson.dumps({"kind": "pull", "event_types": event_types}).decode()


@dataclass(frozen=True)
class Answered:
    page: Page
    early: bool  # it came before the wait that was asked for had passed


class _Subscription(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,200}\Z")]


class _Created(msgspec.Struct):
    subscription: _Subscription


class Client:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        scheduler: Scheduler,
        metrics: Metrics,
        account: str,
        api_url: str,
        token: SecretStr,
    ) -> None:
        self._session = session
        self._scheduler = scheduler
        self._metrics = metrics
        self._account = account
        self._subscriptions = URL(api_url) / "subscriptions"
        self._token = token
        self._fingerprint = fingerprint(token.get_secret_value())

    async def create_subscription(self, operation_id: str, body: str) -> str | Failure:
        """The subscription's ID. The same operation and body again give the same subscription."""
        return await self._call(
            Kind.WRITE,
            self._subscriptions,
            lambda answer, _: msgspec.json.decode(answer, type=_Created).subscription.id,
            headers={"Operation-Id": operation_id, "Content-Type": "application/json"},
            body=body,
        )

    async def resume(self, subscription_id: str, operation_id: str) -> Failure | None:
        url = self._subscriptions / subscription_id / "resume"
        return await self._call(
            Kind.WRITE, url, lambda *_: None, headers={"Operation-Id": operation_id}
        )

    async def read(
        self, subscription_id: str, after: str | None = None, wait: int = 0
    ) -> Answered | Failure:
        """The page after a cursor or, with none, the current cursor."""
        url = self._subscriptions / subscription_id / "events"
        return await self._call(
            Kind.WAIT if wait else Kind.READ,
            url.with_query(after=after, wait=wait) if after else url,
            lambda answer, seconds: Answered(parse_page(answer), early=seconds < wait * 0.9),
            wait=wait,
        )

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
        return self._scheduler.long_hold(Call(self._fingerprint, Kind.READ))

    async def _call(
        self,
        kind: Kind,
        url: URL,
        parse: Callable[[bytes, float], T],
        *,
        headers: Mapping[str, str] = {},
        body: str | None = None,
        wait: int = 0,
    ) -> T | Failure:
        token = self._token.get_secret_value()
        result: T | Failure
        async with self._scheduler.turn(Call(self._fingerprint, kind)) as waited:
            started = time.monotonic()
            try:
                async with self._session.request(
                    "POST" if kind is Kind.WRITE else "GET",
                    url,
                    headers={"Authorization": f"Bearer {token}", **headers},
                    data=body,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(total=wait + ANSWER_SECONDS),
                ) as response:
                    answer = await _read_bounded(response)
                if 200 <= response.status < 300:
                    result = parse(answer, time.monotonic() - started)
                else:
                    retry_after = response.headers.get("Retry-After")
                    result = parse_failure(response.status, retry_after, answer, token)
            except TimeoutError:
                result = Failure(UNREACHABLE, f"no answer within {wait + ANSWER_SECONDS:g} s")
            except aiohttp.ClientError as error:
                result = Failure(UNREACHABLE, str(error).replace(token, "[token]"))
            except (ValueError, RecursionError) as error:
                result = Failure(INVALID_ANSWER, str(error))
            # Before the slot is given up, so that no other call slips through.
            if isinstance(result, Failure) and result.status == 429:
                self._start_hold(result, kind)
        self._metrics.limit_wait.labels(self._account).inc(waited)
        self._metrics.calls.labels(self._account, _outcome(result)).inc()
        return result

    def _start_hold(self, failure: Failure, kind: Kind) -> None:
        whole_account = failure.scope == "owner" or failure.code == "quota_exhausted"
        scope = Scope(
            token=None if whole_account else self._fingerprint,
            writes_only=kind is Kind.WRITE and "write" in (failure.reason or ""),
        )
        self._scheduler.hold(scope, failure.retry_after or _BUSY_SECONDS, failure.code)


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    parts, size = [], 0
    async for part in response.content.iter_any():
        parts.append(part)
        size += len(part)
        if max(size, response.content_length or 0) > MAX_PAGE_BYTES:
            raise ValueError(f"the answer is larger than {MAX_PAGE_BYTES // 2**20} MiB")
    return b"".join(parts)


def _outcome(result: object) -> str:
    match result:
        case Failure(status=None, code=code):
            return code
        case Failure(status=429):
            return "rate_limited"
        case Failure(status=int(status)):
            return "server_error" if status >= 500 else "refused"
    return "ok"

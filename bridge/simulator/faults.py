"""A call meets at most one fault, chosen as it arrives: that of the first rule that matches."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random
from typing import Annotated, Any, assert_never

from aiohttp import web
from msgspec import Meta, Struct

from .calls import Call, Route
from .errors import ApiError

Status = Annotated[int, Meta(ge=200, le=599)]


class _Fault(Struct, frozen=True, tag_field="kind", tag=str.lower, forbid_unknown_fields=True):
    pass


class Refuse(_Fault, frozen=True):
    """A well-formed error. The call has no effect."""

    code: str
    status: Status | None = None
    retry_after: int | None = None
    details: dict[str, Any] = {}


class Garbage(_Fault, frozen=True):
    """Any answer at all, such as a proxy's error page. The call has no effect."""

    body: bytes = b"<html>Not JSON</html>"
    status: Status = 200
    headers: dict[str, str] = {}


class Reset(_Fault, frozen=True):
    """The connection drops before the call has any effect."""


class Hang(_Fault, frozen=True):
    """Silence, until the client gives up or `seconds` pass and the connection drops."""

    seconds: float = 3_600


class Delay(_Fault, frozen=True):
    """The call starts late, in real seconds."""

    seconds: float


class Truncate(_Fault, frozen=True):
    """The call takes effect, and the connection drops halfway through the answer."""


class LoseAnswer(_Fault, frozen=True):
    """The call takes effect, and the connection drops before the answer."""


Fault = Refuse | Garbage | Reset | Hang | Delay | Truncate | LoseAnswer


class Rule(Struct, forbid_unknown_fields=True):
    """Without a probability, the next `times` matching calls; with one, any until cleared."""

    fault: Fault
    route: Route | None = None
    token: str | None = None
    times: Annotated[int, Meta(ge=1)] = 1
    probability: Annotated[float, Meta(ge=0, le=1)] | None = None


class Faults:
    def __init__(self, random: Random) -> None:
        self.rules: list[Rule] = []
        self.injected = 0
        self._random = random

    def inject(
        self,
        fault: Fault,
        route: Route | None = None,
        *,
        token: str | None = None,
        times: int = 1,
        probability: float | None = None,
    ) -> None:
        """Add a rule. A poll that is already waiting does not meet it."""
        self.rules.append(Rule(fault, route, token, times, probability))

    def clear(self) -> None:
        self.rules.clear()

    def draw(self, call: Call) -> Fault | None:
        for index, rule in enumerate(self.rules):
            if rule.route not in (None, call.route) or rule.token not in (None, call.token):
                continue
            if rule.probability is None:
                rule.times -= 1
                if rule.times <= 0:
                    del self.rules[index]
            elif self._random.random() >= rule.probability:
                continue
            self.injected += 1
            return rule.fault
        return None


async def suffer(
    fault: Fault, request: web.Request, serve: Callable[[], Awaitable[web.Response]]
) -> web.Response | None:
    """The answer under this fault, or None if the connection is to drop instead."""
    match fault:
        case Refuse(code, status, retry_after, details):
            wait = {} if retry_after is None else {"retry_after": retry_after}
            return ApiError(code, details | wait, status=status).response()
        case Garbage(body, status, headers):
            return web.Response(body=body, status=status, headers=headers)
        case Delay(seconds):
            await asyncio.sleep(seconds)
            return await serve()
        case Hang(seconds):
            await asyncio.sleep(seconds)
        case Truncate():
            whole = await serve()
            assert isinstance(whole.body, bytes)
            half = web.StreamResponse(status=whole.status, headers=whole.headers)
            half.content_length = len(whole.body)
            await half.prepare(request)
            await half.write(whole.body[: len(whole.body) // 2])
        case LoseAnswer():
            await serve()
        case Reset():
            pass
        case _:
            assert_never(fault)
    return None

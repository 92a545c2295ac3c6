"""Every call takes the same way in: record, fault, token, limits, Operation-Id, route."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from .accounts import Operation, Token
from .calls import Call, Calls, Route
from .errors import ApiError
from .faults import Faults, suffer
from .limits import admit
from .settings import Settings

RouteHandler = Callable[[web.Request, Token], Awaitable[web.Response]]


@dataclass(frozen=True)
class Gate:
    settings: Settings
    tokens: dict[str, Token]
    faults: Faults
    calls: Calls

    def guard(self, route: Route, handler: RouteHandler) -> Handler:
        async def guarded(request: web.Request) -> web.Response:
            call = self._describe(route, request)
            serve = partial(self._serve, handler, request, call)
            with self.calls.record(call):
                fault = self.faults.draw(call)
                response = await (suffer(fault, request, serve) if fault else serve())
                if response is None:
                    if request.transport:
                        request.transport.abort()
                    return web.Response()  # aiohttp wants one, but has nowhere to send it
                call.status = response.status
                return response

        return guarded

    def _describe(self, route: Route, request: web.Request) -> Call:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        return Call(
            time=self.settings.clock.now(),
            token=secret if scheme == "Bearer" else "",
            route=route,
            subscription_id=request.match_info.get("subscription_id"),
            query=dict(request.query),
            operation_id=request.headers.get("Operation-Id"),
            user_agent=request.headers.get("User-Agent", ""),
        )

    async def _serve(self, handler: RouteHandler, request: web.Request, call: Call) -> web.Response:
        try:
            token = self._authenticate(call)
            if request.method == "GET":
                return await self._run(handler, request, token, write=False)
            return await self._write(handler, request, token, call.operation_id)
        except ApiError as error:
            return error.response()

    def _authenticate(self, call: Call) -> Token:
        if not call.user_agent:
            raise ApiError("user_agent_required")
        token = self.tokens.get(call.token)
        if token is None:
            raise ApiError("invalid_token")
        token.authorize()
        return token

    async def _write(
        self, handler: RouteHandler, request: web.Request, token: Token, operation_id: str | None
    ) -> web.Response:
        asked = request.path, await request.read()
        # Handlers of writes never suspend from here on, so two twins cannot both take effect.
        if operation_id and (done := token.operations.get(operation_id)):
            self._admit(token, write=False)
            if done.request != asked:
                raise ApiError("operation_id_reused")
            return web.Response(
                body=done.answer, status=done.status, content_type="application/json"
            )
        response = await self._run(handler, request, token, write=True)
        if operation_id:
            token.operations[operation_id] = Operation(asked, response.status, response.body)
        return response

    async def _run(
        self, handler: RouteHandler, request: web.Request, token: Token, *, write: bool
    ) -> web.Response:
        self._admit(token, write=write)
        account, usage = token.account, token.account.usage
        usage.running += 1
        account.peak_calls_at_once = max(account.peak_calls_at_once, usage.running)
        try:
            response = await handler(request, token)
        finally:
            usage.running -= 1
        usage.answer_bytes.add(response.content_length or 0, self.settings.clock.now())
        return response

    def _admit(self, token: Token, *, write: bool) -> None:
        if limits := self.settings.limits:
            admit(limits, token.usage, token.account.usage, self.settings.clock.now(), write=write)

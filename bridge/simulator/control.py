"""The Python API over HTTP. These calls meet no limit or fault, and are not recorded."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Meta

from .accounts import Account, Blockable, Token
from .errors import Condition, json_response
from .faults import Rule, Status
from .notes import Note
from .subscriptions import Subscription
from .traffic import steady_traffic

if TYPE_CHECKING:
    from .server import Simulator

T = TypeVar("T")
Count = Annotated[int, Meta(ge=1)]
_CHUNK = 5_000  # events made before calls get a turn


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _NewAccount(_Body):
    name: str | None = None


class _NewToken(_Body):
    secret: str | None = None


class _NewSubscription(_Body):
    event_types: list[str] | None = None


class _Emit(_Body):
    count: Count = 1
    type: str = "note.updated"
    note_id: str | None = None
    notes: Count = 1_000


class _Traffic(_Body):
    rate: float
    count: Count | None = None
    notes: Count = 1_000


class _Change(_Body):
    announce: bool = True  # False: as if someone else than the owner had made it


class _NewNote(_Change, kw_only=True):
    markdown: str
    thread_id: Annotated[str, Meta(pattern=r"^[\w-]{1,200}\Z")] = "inbox"


class _Edit(_Change, kw_only=True):
    markdown: str


class _Fill(_Change, kw_only=True):
    notes: Annotated[int, Meta(ge=1, le=1_000_000)]
    per_thread: Count = 100


class _Repeat(_Body):
    id: str


class _Block(_Body):
    condition: Condition
    status: Status | None = None
    details: dict[str, Any] = {}


class _Pause(_Body):
    by_owner: bool = False


class _Advance(_Body):
    seconds: float


class Control:
    def __init__(self, simulator: "Simulator") -> None:
        self._simulator = simulator

    def app(self) -> web.Application:
        app = web.Application(middlewares=[_explain_mistakes])
        app.add_routes(
            [
                web.post("/accounts", self._add_account),
                web.post("/accounts/{account}/tokens", self._add_token),
                web.post("/accounts/{account}/events", self._emit),
                web.get("/accounts/{account}/notes", self._list_notes),
                web.post("/accounts/{account}/notes", self._add_note),
                web.put("/accounts/{account}/notes/{note}", self._edit_note),
                web.delete("/accounts/{account}/notes/{note}", self._trash_note),
                web.post("/accounts/{account}/fill", self._fill),
                web.post("/accounts/{account}/raw", self._emit_raw),
                web.post("/accounts/{account}/repeat", self._repeat),
                web.post("/accounts/{account}/traffic", self._traffic),
                web.post("/accounts/{account}/block", self._block),
                web.delete("/accounts/{account}/block", self._unblock),
                web.post("/tokens/{token}/block", self._block),
                web.delete("/tokens/{token}/block", self._unblock),
                web.post("/tokens/{token}/subscriptions", self._subscribe),
                web.get("/subscriptions", self._list_subscriptions),
                web.get("/subscriptions/{subscription}/ledger", self._ledger),
                web.post("/subscriptions/{subscription}/pause", self._pause),
                web.delete("/subscriptions/{subscription}/pause", self._resume),
                web.post("/subscriptions/{subscription}/expire", self._expire),
                web.post("/faults", self._inject),
                web.delete("/faults", self._clear_faults),
                web.post("/clock", self._advance),
                web.get("/calls", self._calls),
                web.get("/counters", self._counters),
            ]
        )
        return app

    async def _add_account(self, request: web.Request) -> web.Response:
        asked = await _read(request, _NewAccount)
        return json_response({"name": self._simulator.add_account(asked.name).name})

    async def _add_token(self, request: web.Request) -> web.Response:
        asked = await _read(request, _NewToken)
        return json_response({"secret": self._account(request).add_token(asked.secret).secret})

    async def _subscribe(self, request: web.Request) -> web.Response:
        asked = await _read(request, _NewSubscription)
        return json_response({"id": self._token(request).subscribe(asked.event_types).id})

    async def _emit(self, request: web.Request) -> web.Response:
        account, asked = self._account(request), await _read(request, _Emit)
        for left in range(asked.count, 0, -_CHUNK):
            account.emit(min(left, _CHUNK), asked.type, note_id=asked.note_id, notes=asked.notes)
            await asyncio.sleep(0)
        return json_response({})

    async def _list_notes(self, request: web.Request) -> web.Response:
        return json_response([*map(_described, self._account(request).library.notes.values())])

    async def _add_note(self, request: web.Request) -> web.Response:
        library, asked = self._account(request).library, await _read(request, _NewNote)
        thread = library.thread(asked.thread_id)
        note = library.add_note(thread, asked.markdown, announce=asked.announce)
        return json_response(_described(note))

    async def _edit_note(self, request: web.Request) -> web.Response:
        library, asked = self._account(request).library, await _read(request, _Edit)
        note = _find(request, "note", library.notes)
        library.edit(note, asked.markdown, announce=asked.announce)
        return json_response(_described(note))

    async def _trash_note(self, request: web.Request) -> web.Response:
        library, asked = self._account(request).library, await _read(request, _Change)
        library.trash(note := _find(request, "note", library.notes), announce=asked.announce)
        return json_response(_described(note))

    async def _fill(self, request: web.Request) -> web.Response:
        library, asked = self._account(request).library, await _read(request, _Fill)
        library.fill(asked.notes, asked.per_thread, announce=asked.announce)
        return json_response({})

    async def _emit_raw(self, request: web.Request) -> web.Response:
        body, query = await request.read(), request.query
        self._account(request).emit_raw(body, id=query.get("id"), type=query.get("type"))
        return json_response({})

    async def _repeat(self, request: web.Request) -> web.Response:
        self._account(request).repeat((await _read(request, _Repeat)).id)
        return json_response({})

    async def _traffic(self, request: web.Request) -> web.Response:
        """Traffic lasts as long as its request, so a caller that dies leaves none behind."""
        account, asked = self._account(request), await _read(request, _Traffic)
        await steady_traffic(account, asked.rate, count=asked.count, notes=asked.notes)
        return json_response({})

    async def _block(self, request: web.Request) -> web.Response:
        asked = await _read(request, _Block)
        self._blockable(request).block(asked.condition, status=asked.status, **asked.details)
        return json_response({})

    async def _unblock(self, request: web.Request) -> web.Response:
        self._blockable(request).unblock()
        return json_response({})

    async def _list_subscriptions(self, _: web.Request) -> web.Response:
        return json_response(
            [
                {
                    "id": subscription.id,
                    "account": token.account.name,
                    "token": token.secret,
                    "started": subscription.started,
                    "waiting": subscription.waiting,
                    "heard": subscription.heard,
                }
                for token in self._simulator.tokens.values()
                for subscription in token.subscriptions
            ]
        )

    async def _ledger(self, request: web.Request) -> web.Response:
        return json_response(self._subscription(request).ledger)

    async def _pause(self, request: web.Request) -> web.Response:
        self._subscription(request).pause(by_owner=(await _read(request, _Pause)).by_owner)
        return json_response({})

    async def _resume(self, request: web.Request) -> web.Response:
        self._subscription(request).resume()
        return json_response({})

    async def _expire(self, request: web.Request) -> web.Response:
        self._subscription(request).expire_cursors()
        return json_response({})

    async def _inject(self, request: web.Request) -> web.Response:
        self._simulator.faults.rules.append(await _read(request, Rule))
        return json_response({})

    async def _clear_faults(self, _: web.Request) -> web.Response:
        self._simulator.faults.clear()
        return json_response({})

    async def _advance(self, request: web.Request) -> web.Response:
        self._simulator.clock.advance((await _read(request, _Advance)).seconds)
        return json_response({})

    async def _calls(self, _: web.Request) -> web.Response:
        return json_response(list(self._simulator.calls))

    async def _counters(self, _: web.Request) -> web.Response:
        calls, accounts = self._simulator.calls, self._simulator.accounts
        return json_response(
            {
                "by_status": {str(status): count for status, count in calls.by_status.items()},
                "running": calls.running,
                "peak_at_once": calls.peak_at_once,
                "faults_injected": self._simulator.faults.injected,
                "emitted": {name: account.emitted for name, account in accounts.items()},
            }
        )

    def _account(self, request: web.Request) -> Account:
        return _find(request, "account", self._simulator.accounts)

    def _token(self, request: web.Request) -> Token:
        return _find(request, "token", self._simulator.tokens)

    def _blockable(self, request: web.Request) -> Blockable:
        return self._token(request) if "token" in request.match_info else self._account(request)

    def _subscription(self, request: web.Request) -> Subscription:
        accounts = self._simulator.accounts.values()
        by_id = {each.id: each for account in accounts for each in account.subscriptions}
        return _find(request, "subscription", by_id)


def _described(note: Note) -> dict[str, object]:
    return {
        "id": note.id,
        "thread_id": note.thread.id,
        "markdown": note.markdown,
        "trashed": note.in_trash,
    }


def _find(request: web.Request, kind: str, known: Mapping[str, T]) -> T:
    if request.match_info[kind] not in known:
        raise web.HTTPNotFound(text=f"no such {kind}: create it first")
    return known[request.match_info[kind]]


async def _read(request: web.Request, shape: type[T]) -> T:
    return msgspec.json.decode(await request.read() or b"{}", type=shape)


@web.middleware
async def _explain_mistakes(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from error

"""The simulator serves only inside `async with`, and leaves no task or socket behind."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from aiohttp import web
from yarl import URL

from .accounts import Account, Token
from .calls import Calls
from .control import Control
from .faults import Faults
from .gate import Gate
from .routes import PREFIX, api_routes
from .settings import Settings

_LARGEST_REQUEST = 256 * 2**20  # raw events are oversized on purpose


@dataclass(kw_only=True, eq=False)
class Simulator(Settings):
    """Entering it again after leaving serves the same state on the same port: an outage."""

    host: str = "127.0.0.1"
    port: int = 0  # 0 takes a free one

    def __post_init__(self) -> None:
        super().__post_init__()
        self.accounts: dict[str, Account] = {}
        self.tokens: dict[str, Token] = {}
        self.faults = Faults(self.random)
        self.calls = Calls()

    @property
    def url(self) -> str:
        return str(URL.build(scheme="http", host=self.host, port=self.port))

    @property
    def api_url(self) -> str:
        return self.url + PREFIX

    def add_account(self, name: str | None = None) -> Account:
        name = name or f"account-{len(self.accounts) + 1}"
        if name in self.accounts:
            raise ValueError(f"account {name!r} exists already: choose another name")
        account = self.accounts[name] = Account(self, name, self.tokens)
        return account

    async def until(self, condition: Callable[[], object], timeout: float = 30) -> None:
        """Wait for something to become true, such as `lambda: subscription.waiting`."""
        async with asyncio.timeout(timeout):
            while not condition():
                await asyncio.sleep(0.002)

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.add_routes(api_routes(Gate(self, self.tokens, self.faults, self.calls)))
        app.add_subapp("/simulator", Control(self).app())
        # A client that hangs up frees its call slot; leaving cuts off the polls that wait.
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self.host, self.port, backlog=4_096).start()
        except OSError:
            await self._runner.cleanup()
            raise
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

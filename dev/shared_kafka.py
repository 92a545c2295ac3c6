"""One broker for many processes. It starts when one first asks, and stops with its lender."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Thread
from xmlrpc.client import ServerProxy
from xmlrpc.server import SimpleXMLRPCServer

from dev.kafka import HOST, TEST_SETTINGS, Cluster


@contextmanager
def lend_broker() -> Iterator[str]:
    """Gives the URL for `borrow_broker`. It answers one call at a time, so only one starts it."""
    with ExitStack() as stack, SimpleXMLRPCServer((HOST, 0), logRequests=False) as server:

        @cache
        def bootstrap() -> str:
            return stack.enter_context(Cluster(settings=TEST_SETTINGS)).bootstrap

        server.register_function(bootstrap)
        Thread(target=server.serve_forever, args=[0.05], name="lender", daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_address[1]}"
        finally:
            server.shutdown()


def borrow_broker(lender_url: str) -> str:
    """The broker's bootstrap address, once it serves."""
    with ServerProxy(lender_url) as lender:
        return str(lender.bootstrap())

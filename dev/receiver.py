"""A webhook receiver that costs little, and logs each request before it answers.

POST /NAME is a webhook, PUT /NAME sets that name's `Mood`, and GET /NAME gives its `Count` and
flushes the log. GET /NAME/samples gives a few of its requests whole. DELETE / forgets all but the
moods. It speaks just enough HTTP/1.1: a body has a Content-Length, and no request is sent before
the last one's answer.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import click
import orjson
import uvloop

HUNG_UP = 0  # in place of a status
_ANSWERS = {
    204: b"HTTP/1.1 204 No Content\r\n\r\n",
    500: b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n",
    503: b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n",
}
_SAMPLE_EVERY = 997  # requests, from the first
_SAMPLES_KEPT = 20
_LOGGED = (b"\nwebhook-id:", b"\nce-source:", b"\nce-subject:", b"\nce-sequence:")


class Mood(NamedTuple):
    """By default, healthy."""

    delay: float = 0.0  # seconds before each answer
    flaky: float = 0.0  # the share of requests that fail
    unavailable: float = 0.5  # the share of those failures that are 503, not 500
    down: bool = False  # hangs up without an answer


class Count(NamedTuple):
    requests: int
    deliveries: int
    events: int  # deliveries, less the repeats


class Arrival(NamedTuple):
    """A header that was not sent is empty."""

    id: str
    source: str
    subject: str
    sequence: str
    status: int
    time: float


def read_arrivals(log: Path, name: str) -> Iterator[Arrival]:
    prefix = f"{name}\t"
    with log.open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith(prefix) and line.endswith("\n"):
                _, event_id, source, subject, sequence, status, when = line.split("\t")
                yield Arrival(event_id, source, subject, sequence, int(status), float(when))


class _Endpoint:
    def __init__(self, name: bytes) -> None:
        self.mood = Mood()
        self._chance = random.Random(name)
        self.forget()

    def forget(self) -> None:
        self.samples: deque[str] = deque(maxlen=_SAMPLES_KEPT)
        self._requests = self._deliveries = 0
        self._events: set[int] = set()

    def count(self) -> Count:
        return Count(self._requests, self._deliveries, len(self._events))

    def status_for(self, event_id: bytes, source: bytes, request: bytes) -> int:
        if not self._requests % _SAMPLE_EVERY:
            self.samples.append(request.decode("latin-1"))
        self._requests += 1
        if self.mood.down:
            return HUNG_UP
        if self.mood.flaky and self._chance.random() < self.mood.flaky:
            return 503 if self._chance.random() < self.mood.unavailable else 500
        self._deliveries += 1
        self._events.add(hash((event_id, source)))
        return 204


class _Connection(asyncio.Protocol):
    def __init__(self, endpoints: dict[bytes, _Endpoint], log: BinaryIO) -> None:
        self._endpoints = endpoints
        self._log = log
        self._unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        head, complete, body = self._unread.partition(b"\r\n\r\n")
        head += b"\r"
        lowered = head.lower()
        if not complete or len(body) < int(_header(head, lowered, b"\ncontent-length:") or 0):
            return
        request, self._unread = self._unread, b""
        method, path, _ = head.split(b" ", 2)
        name = path[1:].removesuffix(b"/samples")
        endpoint = self._endpoints.get(name) or self._endpoints.setdefault(name, _Endpoint(name))
        if method == b"POST":
            headers = [_header(head, lowered, each) for each in _LOGGED]
            self._receive(name, endpoint, headers, request)
        elif method == b"PUT":
            endpoint.mood = Mood(**orjson.loads(body))
            self._answer(204)
        elif method == b"DELETE":
            self._log.truncate(0)
            for each in self._endpoints.values():
                each.forget()
            self._answer(204)
        else:
            self._log.flush()
            asked = endpoint.samples if path.endswith(b"/samples") else endpoint.count()
            answer = orjson.dumps(list(asked))
            self._transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(answer), answer)
            )

    def _receive(
        self, name: bytes, endpoint: _Endpoint, headers: list[bytes], request: bytes
    ) -> None:
        status = endpoint.status_for(headers[0], headers[1], request)
        self._log.write(b"%b\t%b\t%d\t%.6f\n" % (name, b"\t".join(headers), status, time.time()))
        if delay := endpoint.mood.delay:
            asyncio.get_running_loop().call_later(delay, self._answer, status)
        else:
            self._answer(status)

    def _answer(self, status: int) -> None:
        if status == HUNG_UP:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(_ANSWERS[status])


def _header(head: bytes, lowered: bytes, marker: bytes) -> bytes:
    start = lowered.find(marker)
    return b"" if start < 0 else head[start + len(marker) : head.index(b"\r", start)].strip()


async def _serve(host: str, port: int, log: BinaryIO) -> None:
    endpoints: dict[bytes, _Endpoint] = {}
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(endpoints, log), host, port, backlog=4_096
    )
    await server.serve_forever()


@click.command(help=__doc__)
@click.option("--listen", required=True, metavar="HOST:PORT")
@click.option("--arrivals", required=True, type=click.File("ab"), help="The log to append to.")
def main(listen: str, arrivals: BinaryIO) -> None:
    host, _, port = listen.rpartition(":")
    uvloop.run(_serve(host, int(port), arrivals))


if __name__ == "__main__":
    main()

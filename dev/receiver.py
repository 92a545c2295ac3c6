"""A webhook receiver that costs little, and logs each request before it answers.

POST /NAME is a webhook, PUT /NAME sets that name's `Mood`, and GET /NAME gives its `Count` and
flushes the log. GET /NAME/samples gives a few of its requests whole. GET / counts all names
together, and DELETE / forgets all but the moods. It speaks just enough HTTP/1.1: a body has a
Content-Length, and no request is sent before the last one's answer.

To stand for many customers' servers, it can also listen with TLS on many ports, which GET /ports
lists. A sender then cannot use one connection for two customers.
"""

import asyncio
import random
import ssl
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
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

    delay: float = 0.0  # seconds of work on each request
    workers: int = 0  # how many requests it works on at once; 0 is no limit
    queue: int = 0  # how many more may wait for a worker; the rest get 503 at once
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
    time: float  # at which it was due to be answered


def read_arrivals(log: Path) -> defaultdict[str, list[Arrival]]:
    """By name, in the order of their arrival."""
    arrivals = defaultdict(list)
    with log.open(encoding="utf-8") as lines:
        for line in lines:
            if line.endswith("\n"):
                name, id_, source, subject, sequence, status, when = line.split("\t")
                arrivals[name].append(
                    Arrival(id_, source, subject, sequence, int(status), float(when))
                )
    return arrivals


class _Endpoint:
    def __init__(self, name: bytes) -> None:
        self.mood = Mood()
        self._chance = random.Random(name)
        self._finishing: deque[float] = deque()  # when each request that it has taken will end
        self.forget()

    def forget(self) -> None:
        self.samples: deque[str] = deque(maxlen=_SAMPLES_KEPT)
        self._requests = self._deliveries = 0
        self._events: set[int] = set()

    def count(self) -> Count:
        return Count(self._requests, self._deliveries, len(self._events))

    def answer(self, event_id: bytes, source: bytes, request: bytes) -> tuple[int, float]:
        """The status, and the seconds until it is sent."""
        if not self._requests % _SAMPLE_EVERY:
            self.samples.append(request.decode("latin-1"))
        self._requests += 1
        mood = self.mood
        delay = self._wait_for_worker() if mood.workers else mood.delay
        if delay is None:
            return 503, 0
        if mood.down:
            return HUNG_UP, delay
        if mood.flaky and self._chance.random() < mood.flaky:
            return 503 if self._chance.random() < mood.unavailable else 500, delay
        self._deliveries += 1
        self._events.add(hash((event_id, source)))
        return 204, delay

    def _wait_for_worker(self) -> float | None:
        """Takes a place in the queue. Gives the seconds until the answer, or None if it is full."""
        now, finishing, mood = time.monotonic(), self._finishing, self.mood
        while finishing and finishing[0] <= now:
            finishing.popleft()
        if len(finishing) >= mood.workers + mood.queue:
            return None
        start = finishing[-mood.workers] if len(finishing) >= mood.workers else now
        finishing.append(start + mood.delay)
        return finishing[-1] - now


@dataclass
class _Service:
    log: BinaryIO
    endpoints: dict[bytes, _Endpoint] = field(default_factory=dict)
    tls_ports: list[int] = field(default_factory=list)

    def endpoint(self, name: bytes) -> _Endpoint:
        return self.endpoints.get(name) or self.endpoints.setdefault(name, _Endpoint(name))

    def look_up(self, path: bytes) -> list[object]:
        self.log.flush()
        match path[1:].split(b"/"):
            case [b""]:
                counts = [Count(0, 0, 0), *(each.count() for each in self.endpoints.values())]
                return [sum(column) for column in zip(*counts, strict=True)]
            case [b"ports"]:
                return [*self.tls_ports]
            case [name, b"samples"]:
                return [*self.endpoint(name).samples]
            case _:
                return [*self.endpoint(path[1:]).count()]

    def forget(self) -> None:
        self.log.truncate(0)
        for each in self.endpoints.values():
            each.forget()


class _Connection(asyncio.Protocol):
    def __init__(self, service: _Service) -> None:
        self._service = service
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
        if method == b"POST":
            self._receive(path[1:], [_header(head, lowered, each) for each in _LOGGED], request)
        elif method == b"PUT":
            self._service.endpoint(path[1:]).mood = Mood(**orjson.loads(body))
            self._answer(204)
        elif method == b"DELETE":
            self._service.forget()
            self._answer(204)
        else:
            answer = orjson.dumps(self._service.look_up(path))
            self._transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(answer), answer)
            )

    def _receive(self, name: bytes, headers: list[bytes], request: bytes) -> None:
        status, delay = self._service.endpoint(name).answer(headers[0], headers[1], request)
        line = b"%b\t%b\t%d\t%.6f\n" % (name, b"\t".join(headers), status, time.time() + delay)
        self._service.log.write(line)
        if delay:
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


def server_context(certificate: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


async def _serve(
    host: str, port: int, log: BinaryIO, certificate: Path | None, tls_ports: int
) -> None:
    service = _Service(log)
    listen = partial(asyncio.get_running_loop().create_server, partial(_Connection, service), host)
    tls = server_context(certificate) if certificate else None
    secured = [await listen(0, ssl=tls, backlog=512) for _ in range(tls_ports)]
    service.tls_ports = [server.sockets[0].getsockname()[1] for server in secured]
    await (await listen(port, backlog=4_096)).serve_forever()


@click.command(help=__doc__)
@click.option("--listen", required=True, metavar="HOST:PORT")
@click.option("--arrivals", required=True, type=click.File("ab"), help="The log to append to.")
@click.option("--certificate", type=Path, help="With its key, in PEM.")
@click.option("--tls-ports", default=0, help="How many.")
def main(listen: str, arrivals: BinaryIO, certificate: Path | None, tls_ports: int) -> None:
    host, _, port = listen.rpartition(":")
    uvloop.run(_serve(host, int(port), arrivals, certificate, tls_ports))


if __name__ == "__main__":
    main()

"""The HTTP client against servers that answer in every way that the protocol allows, and worse."""

import asyncio
from contextlib import closing

import pytest
from yarl import URL

from bridge.http import HttpError, Pool, header_lines

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CLOSE, HANG = object(), object()


@pytest.fixture
async def script():
    """Each request gets the next answer: bytes and whatever follows them."""
    answers, connections = [], []

    async def serve(reader, writer):
        connections.append(writer)
        with closing(writer):
            while await reader.read(65_536):
                for step in answers.pop(0):
                    if step is CLOSE:
                        return
                    await reader.read() if step is HANG else writer.write(step)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    pool = Pool(URL.build(scheme="http", host="127.0.0.1", port=server.sockets[0].getsockname()[1]))

    async def ask(*scripted, seconds=30, limit=100):
        answers.extend(scripted)
        deadline = asyncio.get_running_loop().time() + seconds
        response = await pool.request("/", "", None, deadline=deadline, limit=limit)
        return response.status, response.body, response.whole

    ask.connections, ask.unanswered = connections, answers
    with closing(server), closing(pool):
        yield ask


@pytest.mark.parametrize(
    ("answer", "reused"),
    [
        ([OK], True),
        ([b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n", OK], True),
        (
            [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"],
            True,
        ),
        ([b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"], False),
        ([b"HTTP/1.0 200 OK\r\n\r\nok", CLOSE], False),
        ([OK + b"HTTP/1.1 500 Unasked\r\nContent-Length: 0\r\n\r\n"], False),
        ([OK + b"junk"], False),
    ],
)
async def test_a_whole_answer_is_read_and_only_a_clean_connection_reused(script, answer, reused):
    assert await script(answer) == (200, b"ok", True)
    assert await script([OK]) == (200, b"ok", True)
    assert len(script.connections) == (1 if reused else 2)


async def test_a_connection_that_the_server_dropped_while_idle_is_replaced_once(script):
    await script([OK])
    assert await script([CLOSE], [OK]) == (200, b"ok", True)
    with pytest.raises(HttpError, match="closed without an answer"):
        await script([CLOSE], [CLOSE])


async def test_a_body_that_is_cut_off_or_too_long_is_not_whole(script):
    assert await script([OK[:-1], CLOSE]) == (200, b"o", False)
    assert await script([OK], limit=1) == (200, b"o", False)
    assert await script([OK], limit=2) == (200, b"ok", True)


async def test_endless_headers_are_refused(script):
    with pytest.raises(HttpError, match="too long"):
        await script([b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000, HANG])


async def test_endless_trailers_end_the_body(script):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: "
    assert await script([head + b"x" * 200_000, HANG], seconds=600) == (200, b"", False)


async def test_each_request_has_its_own_deadline_and_a_late_answer_reaches_no_other(script):
    await script([OK], seconds=600)
    with pytest.raises(TimeoutError):
        await script([HANG], seconds=0.05)
    cancelled = asyncio.create_task(script([HANG]))
    while len(script.connections) < 2 or script.unanswered:
        await asyncio.sleep(0.01)
    cancelled.cancel()
    assert await script([OK]) == (200, b"ok", True)
    assert len(script.connections) == 3


def test_a_header_cannot_hold_a_line_break():
    with pytest.raises(ValueError, match="line break"):
        header_lines({"A": "b\r\nC: d"})

"""`concurrency: auto` against models of receivers, in simulated time, and against a real one."""

import asyncio
import heapq
import random
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bridge.delivery.concurrency_limit import FIRST, MOST, ConcurrencyLimit
from tests.harness import until
from tests.receiver import SECRET


def simulate(limit, seconds, service, workers=10_000, queue=0, start=1.0, flaky=0.0):
    """An endless backlog. Returns the deliveries a second, and the share that was refused."""
    chance, now, answers, waiting = random.Random(1), start, [], deque()
    busy = in_flight = delivered = refused = 0
    while now < start + seconds:
        while in_flight < limit.value:
            in_flight += 1
            if busy + len(waiting) >= workers + queue or chance.random() < flaky:
                heapq.heappush(answers, (now + 0.001, now, False))
            else:
                waiting.append(now)
            while waiting and busy < workers:
                busy += 1
                heapq.heappush(answers, (now + service(chance), waiting.popleft(), True))
        limit.was_reached = True
        now, sent_at, is_served = heapq.heappop(answers)
        in_flight -= 1
        if is_served:
            busy, delivered = busy - 1, delivered + 1
            limit.answered(sent_at, now, in_flight + 1)
            if waiting:
                busy += 1
                heapq.heappush(answers, (now + service(chance), waiting.popleft(), True))
        else:
            refused += 1
            limit.refused(sent_at, now)
    return delivered / seconds, refused / (delivered + refused)


def steady(seconds):
    return lambda chance: seconds * chance.uniform(0.9, 1.1)


def erratic(seconds):
    return lambda chance: chance.expovariate(1 / seconds)


@pytest.mark.parametrize("service", [steady(0.2), erratic(0.2)])
def test_a_slow_receiver_with_room_gets_the_most(service):
    limit = ConcurrencyLimit("auto")
    rate, _ = simulate(limit, 30, service)
    assert MOST / 2 < limit.value <= MOST
    assert rate > 8 * FIRST / 0.2


@pytest.mark.parametrize("service", [steady(0.02), erratic(0.02)])
@pytest.mark.parametrize(("workers", "queue"), [(4, 32), (1, 20), (4, 0), (20, 0), (64, 32)])
def test_a_small_receiver_is_kept_busy_and_hardly_ever_refuses(workers, queue, service):
    rate, refused = simulate(ConcurrencyLimit("auto"), 120, service, workers, queue)
    assert rate > (0.9 if queue else 0.75) * workers / 0.02
    assert refused < 0.01


def test_requests_that_a_full_listen_queue_drops_are_not_mistaken_for_room():
    """One worker, and five more connections. The kernel tries the others again after seconds."""
    limit, now, most = ConcurrencyLimit("auto"), 1.0, 0
    accepted, dropped, delivered, late = deque(), [], 0, 0
    while now < 60:
        new = [(now, now, 1)] * (limit.value - len(accepted) - len(dropped))
        while dropped and dropped[0][0] <= now:
            new.append(heapq.heappop(dropped))
        for _, sent_at, wait in new:
            if len(accepted) < 6:
                accepted.append(sent_at)
            else:
                heapq.heappush(dropped, (now + wait, sent_at, 2 * wait))
        limit.was_reached, now = True, now + 0.02
        if accepted:
            limit.answered(accepted[0], now, len(accepted) + len(dropped))
            if (sent_at := accepted.popleft()) < now - 1:
                limit.overflowed(sent_at, now)
                late += 1
            delivered += 1
        most = max(most, limit.value)
    assert most <= 2 * FIRST
    assert delivered > 0.85 * 59 / 0.02
    assert late < 0.02 * delivered


def test_it_falls_when_round_trips_lengthen():
    limit = ConcurrencyLimit("auto")
    simulate(limit, 10, steady(0.1))
    simulate(limit, 60, steady(0.1), workers=8, queue=10_000, start=20)
    assert limit.value <= 2 * FIRST


def test_failures_that_have_nothing_to_do_with_load_do_not_throttle_it():
    rate, _ = simulate(ConcurrencyLimit("auto"), 60, steady(0.05), flaky=0.03)
    assert rate > 0.85 * FIRST / 0.05


def test_a_number_fixes_it_and_an_idle_endpoint_starts_over():
    fixed, auto = ConcurrencyLimit(7), ConcurrencyLimit("auto")
    for limit in fixed, auto:
        simulate(limit, 10, steady(0.1), workers=200)
    assert (fixed.value, auto.value > 100) == (7, True)
    for limit in fixed, auto:
        limit.idled(3_600, 4_000)
    assert (fixed.value, auto.value) == (7, FIRST)


async def test_by_default_a_slow_receiver_gets_more_than_sixteen_at_once(rig, receiver):
    at_once = most = 0

    async def slowly(_):
        nonlocal at_once, most
        at_once += 1
        most = max(most, at_once)
        await asyncio.sleep(0.2)
        at_once -= 1
        return 200

    receiver.answer = slowly
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        await receiver.has(rig.account.emit(400))
        assert gateway.metric("endpoint_concurrency_limit", endpoint="hook") >= FIRST
    assert most > FIRST


async def test_a_server_with_a_short_listen_queue_gets_fewer_than_sixteen(rig):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(0.01)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = {"url": f"http://127.0.0.1:{server.server_port}/", "secret": SECRET}
        async with rig.running(endpoints={"hook": endpoint}) as gateway:
            rig.account.emit(500)
            await until(
                lambda: gateway.metric("endpoint_concurrency_limit", endpoint="hook") < FIRST
            )
        server.shutdown()

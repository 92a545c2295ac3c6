"""All that runs during a campaign. It is handed over once every feed polls, and ends as a whole."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka.admin import AdminClient

from dev import stage
from dev.chaos import cast
from dev.chaos.cast import ENDPOINTS, FEEDS, GIVEN, Feed, Windows
from dev.chaos.replica import Replica
from dev.chaos.waiting import eventually
from dev.kafka import DEFAULT_BROKER, HOST, TEST_SETTINGS, Cluster
from dev.proxy import open_proxy

REPEATS = 0.05
# A killed broker is replaced, and may return, after 4 s instead of 9.
BROKER_SETTINGS = {
    **TEST_SETTINGS,
    **DEFAULT_BROKER,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4_000,
}


@dataclass
class Scene:
    cluster: Cluster
    admin: AdminClient
    simulator: stage.Simulator
    receiver: stage.Receiver
    replicas: list[Replica] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)  # those that have run, by kind
    brokers_turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # keeps a majority alive
    topics_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def control(self, path: str, body: object = None, method: str | None = None) -> Any:
        return await asyncio.to_thread(self.simulator.control, path, body, method)

    async def emit(self, feed: Feed, count: int) -> None:
        burst = {"count": count, "type": feed.event_type, "notes": 200}
        await self.control(f"/accounts/{feed.account}/events", burst)

    def subscriptions(self) -> dict[Feed, list[str]]:
        """More than one for a feed is damage."""
        known = self.simulator.control("/subscriptions")
        return {feed: [s["id"] for s in known if s["token"] == feed.token] for feed in FEEDS}

    def all_feeds_poll(self) -> bool:
        known = self.simulator.control("/subscriptions")
        return {each["token"] for each in known if each["waiting"]} >= {f.token for f in FEEDS}

    def all_endpoints_run(self) -> bool:
        running = (each.process.metric("endpoint_state", state="running") for each in self.replicas)
        return sum(running) == len(ENDPOINTS)


@asynccontextmanager
async def open_scene(
    folder: Path, *, brokers: int, replicas: int, seed: int, windows: Windows
) -> AsyncIterator[Scene]:
    async with AsyncExitStack() as stack:
        cluster = stack.enter_context(Cluster(brokers, BROKER_SETTINGS))
        options = "--no-limits", f"--repeats={REPEATS}", f"--seed={seed}"
        simulator = stack.enter_context(stage.simulator(folder, *options))
        receiver = stack.enter_context(stage.receiver(folder))
        for endpoint in ENDPOINTS:
            receiver.set(endpoint.name, endpoint.mood)
        given = _populate(simulator)
        tasks = partial(
            cast.tasks,
            api_url=simulator.api_url,
            subscriptions=given,
            receiver=receiver,
            windows=windows,
        )
        silent = logging.Logger("admin", logging.CRITICAL + 1)
        admin = AdminClient({"bootstrap.servers": cluster.bootstrap}, logger=silent)
        scene = Scene(cluster, admin, simulator, receiver)
        for number in range(replicas):
            proxies = [
                await stack.enter_async_context(open_proxy(f"{HOST}:{port}"))
                for port in cluster.ports
            ]
            for proxy in proxies:
                proxy.peers = proxies
            replica = Replica(folder / f"replica-{number}.yaml", proxies, tasks)
            stack.callback(lambda replica=replica: replica.process.kill())  # type: ignore[misc]
            scene.replicas.append(replica)
        await eventually(scene.all_feeds_poll)
        await eventually(scene.all_endpoints_run)
        yield scene


def _populate(simulator: stage.Simulator) -> dict[Feed, str]:
    """Returns the subscriptions that the configuration names."""
    for account in {feed.account for feed in FEEDS}:
        simulator.control("/accounts", {"name": account})
    for feed in FEEDS:
        simulator.control(f"/accounts/{feed.account}/tokens", {"secret": feed.token})
    simulator.control("/faults", {"fault": {"kind": "loseanswer"}, "route": "create", "times": 2})
    return {
        feed: simulator.control(
            f"/tokens/{feed.token}/subscriptions", {"event_types": [feed.event_type]}
        )["id"]
        for feed in GIVEN
    }

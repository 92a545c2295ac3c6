"""A simulated ThreadPage account and a store, on which tests start and stop gateways."""

import asyncio
import inspect
import json
import os
import signal
import sys
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

import pytest
import yaml

from bridge.backoff import Backoff
from bridge.config import Config
from bridge.runtime import Gateway
from bridge.simulator import Simulator
from bridge.store import open_log
from bridge.store.scan import scan
from bridge.web import listening
from dev.kafka import free_ports
from dev.stage import UNLIMITED
from tests.metrics import sample


async def until(condition, timeout=40):
    """The condition's first true value. It may be a plain or an async function."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await asyncio.sleep(0.02)


def free_port():
    return free_ports(1)[0]


class Logged(NamedTuple):
    """A record of the log."""

    partition: int
    key: bytes
    value: bytes | None
    headers: dict

    @property
    def id(self):
        return self.key.decode()

    @property
    def type(self):
        return self.headers["ce_type"].decode()

    @property
    def sequence(self):
        return int(self.headers["ce_sequence"])

    @property
    def data(self):
        return json.loads(self.value)["data"]


def ids(records):
    return [record.id for record in records]


def gaps(records):
    return [record.data["reason"] for record in records if record.type == "bridge.gap"]


def _plain(feed):
    """A gap is followed by no snapshot, unless the test is about them."""
    return feed if feed.get("mirror_notes") else {"snapshot": "never"} | feed


class Running:
    """A gateway in this process."""

    def __init__(self, gateway, url):
        self.gateway = gateway
        self.url = url

    def metric(self, name, **labels):
        return sample(self.gateway.metrics, f"bridge_{name}", labels)

    def has_started(self, endpoint):
        known = self.metric("endpoint_backlog_events", endpoint=endpoint) is not None
        return known and not self.metric("endpoint_state", endpoint=endpoint, state="starting")

    async def reads(self, value, name, **labels):
        await until(lambda: self.metric(name, **labels) == value)

    async def in_state(self, state, **task):
        task = task or {"feed": "notes"}
        await until(lambda: self.metric(f"{next(iter(task))}_state", state=state, **task))


class Process:
    """A gateway in a process of its own."""

    def __init__(self, process, log_path, url):
        self.process = process
        self.url = url
        self._log_path = log_path

    @property
    def log(self):
        return self._log_path.read_text()

    async def end(self, how=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(how)
        return await asyncio.wait_for(self.process.wait(), 40)


class Rig:
    def __init__(self, sim, folder, name, bootstrap=None):
        self.sim = sim
        self.folder = folder
        self.name = name
        self.bootstrap = bootstrap
        self.account = sim.add_account()
        self.token = self.account.add_token()
        self.port = free_port()

    @property
    def subscription(self):
        """The newest one."""
        return self.token.subscriptions[-1]

    def account_settings(self, feeds=None, token=None, limits=UNLIMITED):
        return {
            "api_url": self.sim.api_url,
            "token": (token or self.token).secret,
            "limits": limits,
            "feeds": {name: _plain(feed) for name, feed in (feeds or {"notes": {}}).items()},
        }

    def settings(self, feeds=None, **overrides):
        settings = {
            "name": self.name,
            "listen": f"127.0.0.1:{free_port()}",
            "data_dir": str(self.folder / "data"),
            "accounts": {"acme": self.account_settings(feeds)},
        }
        if self.bootstrap:
            settings["kafka"] = {"bootstrap_servers": self.bootstrap, "shards": 4, "partitions": 2}
        return settings | overrides

    def config(self, feeds=None, **overrides):
        return Config.model_validate(self.settings(feeds, **overrides))

    @asynccontextmanager
    async def running(self, feeds=None, *, wait=True, crash=False, **overrides):
        """With `wait`, its tasks are running on entry. With `crash`, it ends with no last word."""
        config, stop = self.config(feeds, **overrides), asyncio.Event()
        gateway = Gateway(config)
        async with listening(gateway, config) as url, asyncio.TaskGroup() as group:
            task = group.create_task(gateway.run(stop, f"test:{url.port}"))
            running = Running(gateway, url)
            for feed in config.feeds if wait else ():
                await running.in_state("running", feed=feed)
            for endpoint in config.endpoints if wait else ():
                await until(lambda name=endpoint: running.has_started(name))
            yield running
            task.cancel() if crash else stop.set()

    def write_config(self, feeds=None, file="bridge.yaml", **overrides):
        path = self.folder / file
        path.write_text(yaml.safe_dump(self.settings(feeds, **overrides)))
        return path

    @asynccontextmanager
    async def process(self, *arguments, env=None, port=None):
        """`threadpage-bridge run` with these arguments. The port tells replicas apart."""
        listen = f"127.0.0.1:{port or self.port}"
        log_path = self.folder / f"{listen.replace(':', '-')}.log"
        with log_path.open("w") as log:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "bridge", "run", "--listen", listen, *map(str, arguments)),
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )
        process = Process(child, log_path, f"http://{listen}")
        try:
            yield process
        finally:
            await process.end(signal.SIGKILL)

    async def records(self, topic="events"):
        topic = topic if "." in topic else f"{self.name}.{topic}"
        async with (
            open_log(self.config()) as log,
            aclosing(scan(log, await log.extents(topic))) as chunks,
        ):
            return [
                Logged(chunk.partition.number, entry.key, entry.value, dict(entry.headers))
                async for chunk in chunks
                for entry in chunk.entries
            ]

    async def latest(self, topic):
        """A compacted topic, by key."""
        newest = {record.id: record for record in await self.records(topic)}
        return {key: record for key, record in newest.items() if record.value is not None}

    async def published(self, count=0, *, including=None, topic="events"):
        """The topic's records, once it has this many, or this ID."""

        async def enough():
            records = await self.records(topic)
            return len(records) >= count and including in (None, *ids(records)) and records

        return await until(enough)


@pytest.fixture
def impatient(monkeypatch):
    """Gateways in this process wait for people and for ThreadPage only briefly."""
    for name in "feeds.conditions.PROBE", "feeds.conditions.RETRY", "runtime.worker.RECHECK":
        monkeypatch.setattr(f"bridge.{name}", Backoff(0.02, 0.1))
    monkeypatch.setattr("bridge.delivery.breaker.PROBE", Backoff(0.02, 0.1))
    monkeypatch.setattr("bridge.delivery.shard_checkpoints.CHECKPOINT_SECONDS", 0.02)
    monkeypatch.setattr("bridge.delivery.shard_checkpoints.WATERMARK_SECONDS", 0.5)
    monkeypatch.setattr("bridge.delivery.reading.COUNT_SECONDS", 0.1)
    monkeypatch.setattr("bridge.feeds.handover.OVERLAP_SECONDS", 0.0)
    monkeypatch.setattr("bridge.runtime.rename_guard.FRESH_SECONDS", 0.0)


@pytest.fixture
async def sim():
    async with Simulator(limits=None) as simulator:
        yield simulator


@pytest.fixture
def rig(sim, tmp_path, name, impatient):
    """On the embedded store."""
    return Rig(sim, tmp_path, name)


@pytest.fixture
def kafka_rig(sim, tmp_path, name, kafka, impatient):
    return Rig(sim, tmp_path, name, kafka.bootstrap)


@pytest.fixture(params=["sqlite", "kafka"])
def each_rig(request, sim, tmp_path, name, impatient):
    bootstrap = request.getfixturevalue("kafka").bootstrap if request.param == "kafka" else None
    return Rig(sim, tmp_path, name, bootstrap)

"""Every kind of fault. Each heals what it broke before it returns, and draws only on `chance`."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial, reduce
from random import Random
from typing import Any, NamedTuple, get_args

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from bridge.simulator.errors import Condition
from dev.chaos.cast import (
    BUSY,
    EVENTS_TOPIC,
    EXPIRING,
    NAME,
    OTHERS,
    STATE_TOPIC,
    TROUBLED,
    Edition,
)
from dev.chaos.replica import Replica
from dev.chaos.scene import Scene
from dev.chaos.waiting import eventually
from dev.proxy import Api
from dev.receiver import Mood

BRIEF = (0.5, 4.0)  # seconds; within a replica's session with the group
LONG = (9.0, 13.0)  # beyond it, so that the replica returns to find a successor
EDITIONS: tuple[Edition, ...] = get_args(Edition)
TRANSACTION = (Api.ADD_PARTITIONS_TO_TXN, Api.PRODUCE, Api.END_TXN)
EAGER_CLEANING = {
    "segment.ms": "100",
    "min.cleanable.dirty.ratio": "0.01",
    "delete.retention.ms": "100",
}
SMALL_BATCHES = {"max.message.bytes": "4700"}  # room for any one event, but not for a page
ADMIN_SECONDS = 10


class Kind(NamedTuple):
    name: str
    strike: Callable[[Scene, Random], Awaitable[None]]
    weight: int = 1
    deadly: bool = False  # ends a replica or a broker


@asynccontextmanager
async def _victim(scene: Scene, chance: Random) -> AsyncIterator[Replica]:
    replica = chance.choice(scene.replicas)
    async with replica.turn:
        await replica.revive()
        yield replica
        for proxy in replica.proxies:
            proxy.heal()


async def kill(scene: Scene, chance: Random, *, as_new: bool) -> None:
    async with _victim(scene, chance) as replica:
        replica.process.kill()
        await asyncio.sleep(chance.uniform(0, 2))
        await replica.start(as_new=as_new)


async def freeze(scene: Scene, chance: Random, *, seconds: tuple[float, float]) -> None:
    async with _victim(scene, chance) as replica:
        os.kill(replica.process.pid, signal.SIGSTOP)
        await asyncio.sleep(chance.uniform(*seconds))
        os.kill(replica.process.pid, signal.SIGCONT)
        await asyncio.sleep(2)  # to do whatever harm it can


async def roll(scene: Scene, chance: Random) -> None:
    """Each replica comes back with another edition of the configuration."""
    for replica, edition in zip(scene.replicas, chance.sample(EDITIONS, 3), strict=False):
        async with replica.turn:
            await replica.revive()
            await replica.stop()
            replica.configure(edition)
            await replica.start(as_new=chance.random() < 0.5)
    await _restore_configuration(scene, chance)


async def reload(scene: Scene, chance: Random) -> None:
    chance.choice(scene.replicas).configure(chance.choice(EDITIONS[1:]))
    await _restore_configuration(scene, chance)


async def _restore_configuration(scene: Scene, chance: Random) -> None:
    await asyncio.sleep(chance.uniform(4, 8))
    for replica in scene.replicas:
        replica.configure("usual")


async def cut(scene: Scene, chance: Random, *, seconds: tuple[float, float]) -> None:
    async with _victim(scene, chance) as replica:
        for proxy in replica.proxies:
            proxy.cut()
        await asyncio.sleep(chance.uniform(*seconds))


async def stall(scene: Scene, chance: Random) -> None:
    """All requests, or one step of every transaction. They reach the broker in the end."""
    kinds = chance.choice([(), *zip(TRANSACTION)])
    async with _victim(scene, chance) as replica:
        for proxy in replica.proxies:
            proxy.stall(*kinds)
        await asyncio.sleep(chance.uniform(*chance.choice([BRIEF, LONG])))


async def lose_answers(scene: Scene, chance: Random) -> None:
    async with _victim(scene, chance) as replica:
        for kind in chance.sample([*TRANSACTION, Api.INIT_PRODUCER_ID, Api.FETCH], 3):
            for proxy in replica.proxies:
                proxy.drop_answer(kind)
        await asyncio.sleep(3)


async def kill_broker(scene: Scene, chance: Random, *, find: Callable[[Scene, int], int]) -> None:
    pick = chance.randrange(len(scene.cluster.nodes))
    async with scene.brokers_turn:
        nodes = dict(enumerate(scene.cluster.nodes))
        node = await eventually(lambda: nodes.get(find(scene, pick)))  # -1 during an election
        node.kill()
        await asyncio.sleep(chance.uniform(*BRIEF))
        await asyncio.to_thread(node.start)
        await eventually(partial(_in_sync, scene))


def _any_broker(_: Scene, pick: int) -> int:
    return pick


def _group_coordinator(scene: Scene, _: int) -> int:
    """By Kafka's own rule, since the admin client describes only groups of consumers."""
    java_hash = reduce(lambda so_far, byte: 31 * so_far + byte, NAME.encode())  # fits in 31 bits
    return _leader(scene, "__consumer_offsets", java_hash)


def _transaction_coordinator(scene: Scene, pick: int) -> int:
    return _leader(scene, "__transaction_state", pick)


def _leader(scene: Scene, topic: str, number: int) -> int:
    partitions = scene.admin.list_topics(timeout=ADMIN_SECONDS).topics[topic].partitions
    return int(partitions[number % len(partitions)].leader)


def _in_sync(scene: Scene) -> bool:
    topics = scene.admin.list_topics(timeout=ADMIN_SECONDS).topics.values()
    partitions = [partition for topic in topics for partition in topic.partitions.values()]
    return all(len(partition.isrs) == len(partition.replicas) for partition in partitions)


async def alter(scene: Scene, _: Random, *, topic: str, settings: Mapping[str, str]) -> None:
    def read() -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        found = scene.admin.describe_configs([resource], request_timeout=ADMIN_SECONDS)[resource]
        return {key: found.result()[key].value for key in settings}

    def write(values: Mapping[str, str]) -> bool:
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in values.items()
        ]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        done = scene.admin.incremental_alter_configs([resource], request_timeout=ADMIN_SECONDS)
        done[resource].result()
        return read() == values

    async with scene.topics_turn:
        usual = await eventually(read)
        await eventually(partial(write, settings))
        await asyncio.sleep(5)
        await eventually(partial(write, usual))


async def take_receivers_down(scene: Scene, chance: Random) -> None:
    endpoints = [chance.choice(TROUBLED), *chance.sample(OTHERS, len(OTHERS) // 4)]
    for endpoint in endpoints:
        await asyncio.to_thread(scene.receiver.set, endpoint.name, Mood(down=True))
    await asyncio.sleep(chance.uniform(*LONG))
    for endpoint in endpoints:
        await asyncio.to_thread(scene.receiver.set, endpoint.name, endpoint.mood)


async def spoil_calls(scene: Scene, chance: Random, *, fault: Mapping[str, Any]) -> None:
    feed = chance.choice(BUSY)
    await scene.control("/faults", {"fault": fault, "token": feed.token, "times": 2})
    await scene.emit(feed, 1)  # ends the waiting poll, which a new rule spares


async def block(scene: Scene, chance: Random, *, condition: Condition) -> None:
    path, seconds = f"/tokens/{chance.choice(BUSY).token}/block", chance.uniform(*BRIEF)
    end = datetime.now(UTC) + timedelta(seconds=seconds)
    details = {"resets_at": end.isoformat()} if condition == "quota_exhausted" else {}
    await scene.control(path, {"condition": condition, "details": details})
    await asyncio.sleep(seconds)
    await scene.control(path, method="DELETE")


async def pause(scene: Scene, chance: Random, *, by_owner: bool) -> None:
    subscriptions = await asyncio.to_thread(scene.subscriptions)
    path = f"/subscriptions/{subscriptions[chance.choice(BUSY)][0]}/pause"
    await scene.control(path, {"by_owner": by_owner})
    await asyncio.sleep(chance.uniform(*BRIEF))
    await scene.control(path, method="DELETE")


async def expire(scene: Scene, _: Random) -> None:
    """Behind a pause, so that there are events to miss."""
    [subscription] = (await asyncio.to_thread(scene.subscriptions))[EXPIRING]
    path = f"/subscriptions/{subscription}"
    await scene.control(f"{path}/pause", {})
    await scene.emit(EXPIRING, 20)
    await scene.control(f"{path}/expire", {})
    await scene.control(f"{path}/pause", method="DELETE")


_SPOILED_CALLS: Mapping[str, Mapping[str, Any]] = {
    "rate_limited": {"kind": "refuse", "code": "rate_limited", "retry_after": 3},
    "timed_out": {"kind": "refuse", "code": "timed_out", "retry_after": 1},
    "internal_error": {"kind": "refuse", "code": "internal_error"},
    "not_found": {"kind": "refuse", "code": "not_found"},
    "invalid_request": {"kind": "refuse", "code": "invalid_request"},
    "garbage": {"kind": "garbage"},
    "reset": {"kind": "reset"},
    "hang": {"kind": "hang", "seconds": 3},
    "late answer": {"kind": "delay", "seconds": 3},
    "half an answer": {"kind": "truncate"},
    "lost answer": {"kind": "loseanswer"},
}

EXPIRY = Kind("upstream: cursor_expired", expire)
KINDS = (
    Kind("replica: SIGKILL, same port", partial(kill, as_new=False), 3, deadly=True),
    Kind("replica: SIGKILL, new port", partial(kill, as_new=True), 3, deadly=True),
    Kind("replica: rolling restart", roll, 2, deadly=True),
    Kind("replica: SIGSTOP, brief", partial(freeze, seconds=BRIEF), 2),
    Kind("replica: SIGSTOP, long", partial(freeze, seconds=LONG), 3),
    Kind("replica: reload", reload, 2),
    Kind("network: cut, brief", partial(cut, seconds=BRIEF), 2),
    Kind("network: cut, long", partial(cut, seconds=LONG), 2),
    Kind("network: stall", stall, 4),
    Kind("network: lost answers", lose_answers, 4),
    *(
        Kind(f"kafka: {role} killed", partial(kill_broker, find=find), 2, deadly=True)
        for role, find in (
            ("broker", _any_broker),
            ("group coordinator", _group_coordinator),
            ("transaction coordinator", _transaction_coordinator),
        )
    ),
    Kind("kafka: compaction", partial(alter, topic=STATE_TOPIC, settings=EAGER_CLEANING), 2),
    Kind("kafka: batches rejected", partial(alter, topic=EVENTS_TOPIC, settings=SMALL_BATCHES), 2),
    Kind("receiver: down", take_receivers_down, 2),
    *(
        Kind(f"upstream: {name}", partial(spoil_calls, fault=fault))
        for name, fault in _SPOILED_CALLS.items()
    ),
    *(Kind(f"upstream: {name}", partial(block, condition=name)) for name in get_args(Condition)),
    Kind("upstream: subscription_paused", partial(pause, by_owner=False)),
    Kind("upstream: paused_by_owner", partial(pause, by_owner=True)),
    EXPIRY,
)

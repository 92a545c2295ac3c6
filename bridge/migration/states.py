"""Writes the tasks' state to the target: on its shards, and with its topics and offsets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from bridge.delivery import state as endpoint
from bridge.delivery.state import EndpointState, Position
from bridge.feeds import state as feed
from bridge.feeds.state import FeedState
from bridge.migration.plan import Plan
from bridge.migration.positions import Translator, set_anchors
from bridge.migration.routes import Places
from bridge.migration.survey import FORMAT
from bridge.migration.writer import Writer
from bridge.outlets.agent.state import Outbox
from bridge.runtime.plans import plans_of, shard_of
from bridge.runtime.state import CLOSED, SHARD, read_shard, to_record
from bridge.store.seam import Partition, Store
from bridge.task import TaskId

FORMER_SECRETS = "former_secrets"  # of the first shard: they signed readers' earlier cursors
_MOST_FORMER_SECRETS = 8


class StateCarrier:
    def __init__(
        self, plan: Plan, source: Store, target: Store, places: Mapping[str, Places]
    ) -> None:
        self.sent_back: set[str] = set()  # endpoints that go on from where the target had them
        self._plan = plan
        self._source = source
        self._target = target
        self._places = places
        self._translators = {topic: Translator(each) for topic, each in places.items()}
        plans = plans_of(plan.source.config) | plans_of(plan.target.config)
        self._homes = {task: each.home for task, each in plans.items()}
        self._source_topic = plan.source.config.own_topics.state
        self._target_topic = plan.target.config.own_topics.state
        self._topic_ids: Mapping[str, str] = {}  # in the source

    async def carry(self, writer: Writer) -> None:
        """One shard's state is in memory at a time."""
        source = self._plan.source
        self._topic_ids = {name: (await self._source.topic(name)).id for name in self._places}
        endpoints = {task: self._endpoint(task, state) for task, state in source.endpoints.items()}
        positions = (each for state in endpoints.values() for each in state.positions)
        copied = {places.route.target for places in self._places.values()}
        unanchored = (p for p in positions if p.partition.topic in copied and not p.anchor)
        await set_anchors(self._target.log, unanchored)
        written: set[tuple[int, TaskId, str]] = set()
        for shard in range(self._source.shard_count):
            states = await read_shard(self._source.log, Partition(self._source_topic, shard))
            values = {
                (self._shard_of(task, shard), task, key): value
                for task, state in states.items()
                if task.kind != "shard"
                for key, value in self._rewritten(task, state, endpoints)
            }
            if shard == 0:
                values[0, SHARD, FORMER_SECRETS] = self._former_secrets(states.get(SHARD, {}))
            written |= values.keys()
            await self._write(writer, values)
        await self._delete_all_but(writer, written)

    def _rewritten(
        self, task: TaskId, state: Mapping[str, bytes], endpoints: Mapping[TaskId, EndpointState]
    ) -> Iterator[tuple[str, bytes]]:
        for key, value in state.items():
            if (task.kind, key) == ("feed", feed.KEY):
                value = msgspec.json.encode(self._feed(task.name, value))
            elif (task.kind, key) == ("endpoint", endpoint.KEY):
                value = endpoint.encode(endpoints[task])
            elif (task.kind, key) == ("endpoint", endpoint.OUTBOX):
                value = msgspec.json.encode(self._outbox(task.name, value))
            yield key, value

    def _shard_of(self, task: TaskId, old: int) -> int:
        """That of a task that neither file has matters little: `move` finds it on any shard."""
        count, stored = self._target.shard_count, self._plan.source.feeds.get(task)
        if task not in self._homes and count == self._source.shard_count:
            return old
        account = TaskId("account", stored.account) if stored and stored.account else None
        return shard_of(self._homes.get(task, account or task), count)

    def _feed(self, name: str, value: bytes) -> FeedState:
        state = msgspec.json.decode(value, type=FeedState)
        if places := self._places.get(state.topic):
            if state.topic_id == self._topic_ids[state.topic]:  # or it has a gap yet to announce
                state.topic_id = None
            state.partition = places.route.partition_of(state.partition, name)
            state.in_partition = 0
        state.topic, state.store_id = self._plan.name_in_target(state.topic), None
        if state.follows:
            topic, number, _ = state.follows.split(":")
            if left := self._places.get(topic):
                to = left.route.partition_of(int(number), name)
                state.follows = f"{left.route.target}:{to}:{left.ends[to]}"
        return state

    def _outbox(self, name: str, value: bytes) -> Outbox:
        outbox = msgspec.json.decode(value, type=Outbox)
        if places := self._places.get(self._plan.source.config.own_topics.events):
            outbox.partition = places.route.partition_of(outbox.partition, name)
        return outbox

    def _endpoint(self, task: TaskId, state: EndpointState) -> EndpointState:
        by_topic: dict[str, list[Position]] = defaultdict(list)
        for position in state.positions:
            by_topic[position.partition.topic].append(position)
        positions = []
        for topic, old in by_topic.items():
            starts = self._plan.starts.get(topic, {})
            if topic not in self._translators:
                positions += old
            elif any(p.first_needed < starts.get(p.partition.number, -1) for p in old):
                positions += self._as_the_target_had_it(task, self._plan.topics[topic])
            else:
                positions += self._translators[topic].translate(old, state.feeds)
        since = {self._plan.name_in_target(t): moment for t, moment in state.topics_since.items()}
        return msgspec.structs.replace(state, positions=positions, topics_since=since)

    def _as_the_target_had_it(self, task: TaskId, topic: str) -> list[Position]:
        """Going back, for an endpoint that is still owed events that the target has kept."""
        self.sent_back.add(task.name)
        earlier = self._plan.target.endpoints.get(task)
        positions = (
            p for p in (earlier.positions if earlier else ()) if p.partition.topic == topic
        )
        return [msgspec.structs.replace(position, behind=True) for position in positions]

    def _former_secrets(self, shard: Mapping[str, bytes]) -> bytes:
        earlier = msgspec.json.decode(shard.get(FORMER_SECRETS, b"[]"), type=list[bytes])
        return msgspec.json.encode([self._source.secret, *earlier][:_MOST_FORMER_SECRETS])

    async def _delete_all_but(self, writer: Writer, written: set[tuple[int, TaskId, str]]) -> None:
        """What the target held before it was left. Last, as a rerun may need its watermarks."""
        for shard in range(self._target.shard_count) if self._plan.goes_back else ():
            states = await read_shard(self._target.log, Partition(self._target_topic, shard))
            held = {
                (shard, task, key)
                for task, state in states.items()
                for key in state
                if task.kind != "shard" or (task == SHARD and key not in (CLOSED, FORMAT))
            }
            await self._write(writer, dict.fromkeys(held - written))

    async def _write(
        self, writer: Writer, values: Mapping[tuple[int, TaskId, str], bytes | None]
    ) -> None:
        await writer.write(
            (Partition(self._target_topic, shard), to_record(task, key, value))
            for (shard, task, key), value in values.items()
        )

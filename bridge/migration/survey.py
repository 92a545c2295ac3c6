"""What a store holds, as far as planning a migration needs it. Reading it changes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from bridge.config import Config
from bridge.delivery import state as endpoint
from bridge.delivery import watermark
from bridge.delivery.state import EndpointState
from bridge.feeds import state as feed
from bridge.feeds.state import FeedState
from bridge.migration import marks
from bridge.migration.marks import Arrival, Departure
from bridge.runtime.state import FORMAT_VERSION, SHARD, STORE, read_shard, read_states
from bridge.store.seam import Log, Partition
from bridge.store.sqlite.database import path_of
from bridge.task import CLAIMS, MOVING, TaskId

FORMAT = "format"
_KEYS = (
    *(feed.KEY, endpoint.KEY, watermark.KEY, CLAIMS, MOVING),
    *(FORMAT, STORE, marks.DEPARTURE, marks.ARRIVAL),
)


@dataclass(frozen=True)
class Survey:
    config: Config
    feeds: Mapping[TaskId, FeedState]
    endpoints: Mapping[TaskId, EndpointState]  # each as far as its shard's watermark says
    moving: list[TaskId]
    state_topic_ids: set[str]  # of the state topics in which its shards were last opened
    departure: Departure | None
    arrival: Arrival | None

    @property
    def label(self) -> str:
        config = self.config
        if config.kafka:
            return f"`{config.name}` on Kafka at {config.kafka.bootstrap_servers[0]}"
        return f"the embedded store {path_of(config.name, config.data_dir)}"

    @property
    def has_tasks(self) -> bool:
        return bool(self.feeds or self.endpoints)

    def topics(self) -> list[str]:
        """Those to carry. A topic that a feed has left comes before the one that it went to."""
        own, in_use = self.config.own_topics, {state.topic for state in self.feeds.values()}
        events = {own.events, *self.config.event_topics, *in_use, *self._topics_read()}
        ordered = sorted(events - {*own.reserved}, key=lambda t: (t in in_use, t != own.events, t))
        return [*ordered, own.dead_letters, own.notes, own.content, own.commands]

    def uses(self, topic: str) -> bool:
        """Otherwise the gateway may have no right to look at the topic, which may not exist."""
        config = self.config
        return topic in {*config.own_topics.always, *config.topics, *self._topics_read()}

    def _topics_read(self) -> Iterator[str]:
        for state in self.endpoints.values():
            yield from (position.partition.topic for position in state.positions)


async def survey(config: Config, log: Log) -> Survey:
    shards = await read_states(log, await log.extents(config.own_topics.state), _KEYS)
    feeds, endpoints, moving = {}, {}, []
    for shard, states in shards.items():
        if int(states.get(SHARD, {}).get(FORMAT, 0)) > FORMAT_VERSION:
            await read_shard(log, Partition(config.own_topics.state, shard))  # which refuses it
        reached = watermark.Watermark.of(states.get(SHARD, {}))
        for task, state in states.items():
            if MOVING in state:
                moving.append(task)
            elif task.kind == "feed" and feed.KEY in state:
                feeds[task] = msgspec.json.decode(state[feed.KEY], type=FeedState)
            elif task.kind == "endpoint" and endpoint.KEY in state:
                endpoints[task] = reached.state_of(task, state)
    opened_in = (states.get(SHARD, {}).get(STORE) for states in shards.values())
    stored = shards.get(0, {}).get(marks.MIGRATION, {})
    return Survey(
        config,
        feeds,
        endpoints,
        moving,
        {each.decode() for each in opened_in if each},
        marks.read(stored, marks.DEPARTURE, Departure),
        marks.read(stored, marks.ARRIVAL, Arrival),
    )

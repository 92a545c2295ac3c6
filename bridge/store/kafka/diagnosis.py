"""Finds what would stop a gateway, by questions alone: nothing is created and nobody is fenced."""

from collections.abc import Awaitable, Iterable
from contextlib import closing
from functools import partial

from bridge.config import KafkaConfig
from bridge.store.kafka.admin import create_topic, describe_topic
from bridge.store.kafka.brokers import Brokers, persist
from bridge.store.kafka.coordinator import examine_group
from bridge.store.kafka.layout import find_layout
from bridge.store.kafka.log import KafkaLog
from bridge.store.kafka.plan import PlannedTopic, layout_id, plan
from bridge.store.kafka.rules import Finding, judge, left_out, without_history
from bridge.store.kafka.security import Security
from bridge.store.kafka.transaction_requests import AddPartitions
from bridge.store.seam import StoreError
from bridge.topics import OwnTopics


async def examine(
    name: str, config: KafkaConfig, event_topics: Iterable[str], history: float | None
) -> list[Finding]:
    with closing(Brokers(config.bootstrap_servers, Security(config))) as brokers:
        try:
            count = await persist("reach Kafka", brokers.count)
        except StoreError as error:
            return [Finding("error", str(error))]
        findings = [Finding("ok", f"Kafka answers, with {count} broker{'s' * (count != 1)}")]
        for topic in plan(name, config, event_topics, count, history).topics:
            attempt = partial(_examine_topic, brokers, config, topic)
            for each in await _or_error(persist(f"check the topic {topic.name}", attempt)):
                if topic.optional and each.level == "error":
                    findings.append(Finding("warning", without_history(each.message)))
                elif each not in findings:  # some are about the whole cluster
                    findings.append(each)
        findings += await _or_error(_examine_transactions(brokers, name))
        findings += await _or_error(_examine_group(brokers, name))
        return findings + await _or_error(_examine_layout(brokers, config, OwnTopics(name).state))


async def _or_error(examination: Awaitable[list[Finding]]) -> list[Finding]:
    try:
        return await examination
    except StoreError as error:
        return [Finding("error", str(error))]


async def _examine_topic(
    brokers: Brokers, config: KafkaConfig, planned: PlannedTopic
) -> list[Finding]:
    found = await describe_topic(brokers, planned.name)
    if found is None and config.create_topics:
        if refusals := await create_topic(brokers, planned, dry_run=True):
            return [left_out(planned.name, refusals)]
        return [Finding("ok", f"the topic {planned.name} will be created")]
    return list(judge(planned, found)) or [Finding("ok", f"the topic {planned.name} is ready")]


async def _examine_transactions(brokers: Brokers, name: str) -> list[Finding]:
    """Tries to add no partitions for a producer that does not exist, which changes nothing."""
    request = AddPartitions(layout_id(name), (-1, -1), {})
    await persist("use transactions", partial(brokers.send_to_any, request))
    return []


async def _examine_group(brokers: Brokers, group: str) -> list[Finding]:
    await persist(f"check the group {group}", partial(examine_group, brokers, group))
    return [Finding("ok", f"the group {group} can be joined")]


async def _examine_layout(brokers: Brokers, config: KafkaConfig, state_topic: str) -> list[Finding]:
    log = KafkaLog(brokers)
    layout = await find_layout(log, state_topic) if await log.extents(state_topic) else None
    if layout and layout.shards != config.shards:
        message = (
            f"kafka.shards is {config.shards}, but the state keeps the {layout.shards} shards "
            f"that it began with: set kafka.shards to {layout.shards}"
        )
        return [Finding("warning", message)]
    return []

"""Describing and creating topics. Every code in an answer is checked, as aiokafka raises none."""

import struct
from collections.abc import Collection, Mapping
from contextlib import suppress

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from bridge.store.kafka.brokers import Brokers
from bridge.store.kafka.failures import check
from bridge.store.kafka.plan import ESSENTIAL, PlannedTopic
from bridge.store.kafka.requests import TopicIdsRequest
from bridge.store.kafka.rules import FoundTopic
from bridge.store.kafka.workarounds import metadata_request

_CREATE_TIMEOUT_MS = 8000
_SETTING_REFUSED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


async def describe_topic(brokers: Brokers, topic: str) -> FoundTopic | None:
    placements = await brokers.placements(topic)
    if not placements:
        return None
    request = DescribeConfigsRequest([(ConfigResourceType.TOPIC, topic, None)])
    [(code, message, _, _, entries)] = (await brokers.send_to_any(request)).resources
    check(code, message)
    return FoundTopic(
        partitions=len(placements),
        replication_factor=min(placement.replicas for placement in placements.values()),
        settings={name: value for name, value, *_ in entries if value is not None},
    )


async def topic_ids(brokers: Brokers, topics: Collection[str]) -> dict[str, str]:
    """Those that do not exist are left out. An ID that the cluster does not tell is empty."""
    try:
        answer = await brokers.send_to_any(TopicIdsRequest(topics))
        rows = [(code, name, high, low) for code, name, high, low, *_ in answer.topics]
    except errors.IncompatibleBrokerVersion:
        answer = await brokers.send_to_any(metadata_request([*topics]))
        rows = [(code, name, 0, 0) for code, name, *_ in answer.topics]
    return {
        name: struct.pack(">qq", high, low).hex() if high or low else ""
        for code, name, high, low in rows
        if code != errors.UnknownTopicOrPartitionError.errno
    }


async def create_topic(
    brokers: Brokers, topic: PlannedTopic, *, dry_run: bool = False
) -> Mapping[str, str]:
    """Leaves out the settings that the cluster refuses, and returns its reason for each."""
    with suppress(*_SETTING_REFUSED):
        await _create(brokers, topic, dry_run)
        return {}
    # Each service words its refusal differently, so the settings are tried one by one.
    accepted, refusals = {ESSENTIAL}, {}
    for key in (key for key in topic.settings if key != ESSENTIAL):
        try:
            await _create(brokers, topic.with_only(accepted | {key}), dry_run=True)
            accepted.add(key)
        except _SETTING_REFUSED as error:
            refusals[key] = str(error.args[0]).rstrip(".")
    await _create(brokers, topic.with_only(accepted), dry_run)
    return refusals


async def _create(brokers: Brokers, topic: PlannedTopic, dry_run: bool) -> None:
    """It is no error that another replica was quicker."""
    settings = list(topic.settings.items())
    row = (topic.name, topic.partitions, topic.replication_factor, (), settings)
    request = CreateTopicsRequest([row], _CREATE_TIMEOUT_MS, validate_only=dry_run)
    [(_, code, message)] = (await brokers.send_to_controller(request)).topic_errors
    if code != errors.TopicAlreadyExistsError.errno:
        check(code, message)

"""Describing and creating topics. Every code in an answer is checked, as aiokafka raises none."""

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from bridge.store.kafka.brokers import Brokers
from bridge.store.kafka.failures import check
from bridge.store.kafka.plan import PlannedTopic
from bridge.store.kafka.rules import FoundTopic

_CREATE_TIMEOUT_MS = 8000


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
        settings={name: value for name, value, *_ in entries},
    )


async def create_topic(brokers: Brokers, topic: PlannedTopic, *, dry_run: bool = False) -> None:
    """It is no error that another replica was quicker."""
    settings = list(topic.settings.items())
    row = (topic.name, topic.partitions, topic.replication_factor, (), settings)
    request = CreateTopicsRequest([row], _CREATE_TIMEOUT_MS, validate_only=dry_run)
    [(_, code, message)] = (await brokers.send_to_controller(request)).topic_errors
    if code != errors.TopicAlreadyExistsError.errno:
        check(code, message)

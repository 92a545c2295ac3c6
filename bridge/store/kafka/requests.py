"""Versions of requests that aiokafka lacks.

Heartbeat and LeaveGroup carry an instance ID from version 3. Without that, a member whose place was
taken is told that it is unknown, and takes the place back.
"""

from collections.abc import Iterable
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.group import HeartbeatResponse_v1
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
)

_TEXT = String("utf-8")
_MEMBER = (("member_id", _TEXT), ("group_instance_id", _TEXT))


class _Heartbeat(RequestStruct):
    API_KEY = 12
    API_VERSION = 3
    RESPONSE_TYPE = HeartbeatResponse_v1  # unchanged since
    SCHEMA = Schema(("group", _TEXT), ("generation_id", Int32), *_MEMBER)


class HeartbeatRequest(Request[_Heartbeat]):
    API_KEY = 12

    def __init__(self, group: str, generation: int, member: str, instance: str | None) -> None:
        self._fields = (group, generation, member, instance)

    def build(self, request_struct_class: type[_Heartbeat]) -> _Heartbeat:
        return request_struct_class(*self._fields)


class _Left(Response):
    API_KEY = 13
    API_VERSION = 3
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("error_code", Int16),
        ("members", Array(*_MEMBER, ("error_code", Int16))),
    )


class _Leave(RequestStruct):
    API_KEY = 13
    API_VERSION = 3
    RESPONSE_TYPE = _Left
    SCHEMA = Schema(("group", _TEXT), ("members", Array(*_MEMBER)))


class LeaveRequest(Request[_Leave]):
    API_KEY = 13

    def __init__(self, group: str, member: str, instance: str) -> None:
        self._fields = (group, [(member, instance)])

    def build(self, request_struct_class: type[_Leave]) -> _Leave:
        return request_struct_class(*self._fields)


class _NewEpochGiven(Response):
    API_KEY = 22
    API_VERSION = 3
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("error_code", Int16),
        ("producer_id", Int64),
        ("producer_epoch", Int16),
        tagged_fields=(),
    )


class _NewEpoch(RequestStruct):
    API_KEY = 22
    API_VERSION = 3
    RESPONSE_TYPE = _NewEpochGiven
    SCHEMA = Schema(
        ("transactional_id", CompactString("utf-8")),
        ("transaction_timeout_ms", Int32),
        ("producer_id", Int64),
        ("producer_epoch", Int16),
        tagged_fields=(),
    )


class NewEpochRequest(Request[_NewEpoch]):
    """InitProducerId for a producer that names itself. If it was fenced, it fences nobody."""

    API_KEY = 22

    def __init__(self, transactional_id: str, timeout_ms: int, producer: int, epoch: int) -> None:
        self._fields = (transactional_id, timeout_ms, producer, epoch)

    def build(self, request_struct_class: type[_NewEpoch]) -> _NewEpoch:
        return request_struct_class(*self._fields)


_NAME = CompactString("utf-8")
_NODES = CompactArray(Int32)
_TOPIC_ID = (("id_high", Int64), ("id_low", Int64))


def _rows(*fields: tuple[str, Any]) -> CompactArray:
    return CompactArray(Schema(*fields, tagged_fields=()))


class _TopicIdsGiven(Response):
    API_KEY = 3
    API_VERSION = 10
    _PARTITIONS = _rows(
        ("error_code", Int16),
        *((field, Int32) for field in ("number", "leader", "leader_epoch")),
        *((field, _NODES) for field in ("replicas", "in_sync", "offline")),
    )
    _TOPICS = _rows(
        *(("error_code", Int16), ("name", _NAME), *_TOPIC_ID, ("is_internal", Boolean)),
        *(("partitions", _PARTITIONS), ("operations", Int32)),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _rows(("node", Int32), ("host", _NAME), ("port", Int32), ("rack", _NAME))),
        ("cluster_id", _NAME),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("operations", Int32),
        tagged_fields=(),
    )


class _TopicIds(RequestStruct):
    API_KEY = 3
    API_VERSION = 10
    RESPONSE_TYPE = _TopicIdsGiven
    SCHEMA = Schema(
        ("topics", _rows(*_TOPIC_ID, ("name", _NAME))),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
        tagged_fields=(),
    )


class TopicIdsRequest(Request[_TopicIds]):
    """Metadata, in the first version that has the topics' IDs."""

    API_KEY = 3

    def __init__(self, topics: Iterable[str]) -> None:
        self._topics = [(0, 0, topic) for topic in topics]

    def build(self, request_struct_class: type[_TopicIds]) -> _TopicIds:
        return request_struct_class(self._topics, False, False, False)

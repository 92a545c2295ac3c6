"""Version 3 of two requests, which aiokafka lacks. It is the first to carry an instance ID.

Without that, a member whose place was taken is told that it is unknown, and takes the place back.
"""

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.group import HeartbeatResponse_v1
from aiokafka.protocol.types import Array, Int16, Int32, Schema, String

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

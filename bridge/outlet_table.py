"""Every kind of endpoint. A new one is a folder under `outlets/`, and a line here.

The folder's `OUTLET` is a `bridge.delivery.kind.Outlet`. It is imported by name, because the
configuration needs each kind's settings, and each kind needs the configuration.
"""

from importlib import import_module
from typing import Any, NamedTuple


class Row(NamedTuple):
    folder: str
    configured: bool = True  # under `endpoints`. Otherwise other settings imply its endpoints


KINDS = {
    "webhook": Row("bridge.outlets.webhook"),
    "agent_request": Row("bridge.outlets.agent"),
    "mirror": Row("bridge.outlets.mirror", configured=False),
}


def configured_kinds() -> list[str]:
    return [kind for kind, row in KINDS.items() if row.configured]


def load_outlet(kind: str) -> Any:
    return import_module(KINDS[kind].folder).OUTLET

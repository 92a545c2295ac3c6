"""Fixtures for every test. A run has one shared broker, started when a test first needs it."""

import os
import re
import socket
import uuid
from contextlib import ExitStack
from typing import NamedTuple

import pytest
import structlog
from hypothesis import HealthCheck, settings

from dev.secure_kafka import SecureCluster
from dev.shared_kafka import borrow_broker, lend_broker

pytest_plugins = ["tests.harness", "tests.receiver", "tests.agent_service"]

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# The default draws every frame's variables, which takes seconds.
_PLAIN = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
structlog.configure(processors=[*structlog.get_config()["processors"][:-1], _PLAIN])

LENDER = pytest.StashKey[str]()


class Broker(NamedTuple):
    bootstrap: str


def pytest_configure(config):
    """The broker belongs to the main process, which outlives every xdist worker."""
    if hasattr(config, "workerinput"):
        config.stash[LENDER] = config.workerinput["lender"]
    else:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[LENDER] = stack.enter_context(lend_broker())


def pytest_configure_node(node):
    node.workerinput["lender"] = node.config.stash[LENDER]


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    given = os.environ.get("BRIDGE_TEST_KAFKA")
    if not given:
        return Broker(borrow_broker(pytestconfig.stash[LENDER]))
    advice = f"BRIDGE_TEST_KAFKA={given}: unset it, or run `make kafka` and use what it prints"
    address = re.fullmatch(r"(127\.0\.0\.1|localhost):(\d+)", given)
    if not address:  # tests create and delete topics, which must never happen to a real cluster
        pytest.fail(f"not a loopback HOST:PORT in {advice}", pytrace=False)
    try:
        socket.create_connection(address.groups(), timeout=10).close()
    except OSError:
        pytest.fail(f"no broker at {advice}", pytrace=False)
    return Broker(given)


@pytest.fixture(scope="session")
def secure_kafka():
    """One for each worker that asks: mark its tests `xdist_group("secure_kafka")`."""
    with SecureCluster() as cluster:
        yield cluster


@pytest.fixture
def name():
    """A gateway name that no other test has, so that tests share a broker but no topic."""
    return f"test-{uuid.uuid4().hex[:12]}"

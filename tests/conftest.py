"""Fixtures for every test. A broker is started when a test first needs it."""

import os
import uuid
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from dev.kafka import TEST_SETTINGS, Cluster

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


class Broker(NamedTuple):
    bootstrap: str


@pytest.fixture(scope="session")
def kafka():
    if given := os.environ.get("BRIDGE_TEST_KAFKA"):
        yield Broker(given)
        return
    with Cluster(settings=TEST_SETTINGS) as cluster:
        yield Broker(cluster.bootstrap)


@pytest.fixture
def name():
    """A gateway name that no other test has, so that tests share a broker but no topic."""
    return f"test-{uuid.uuid4().hex[:12]}"

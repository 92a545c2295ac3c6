"""The oldest Kafka that the docs name passes the same tests as the newest."""

import os
import subprocess
import sys

import pytest

from dev.old_kafka import old_broker

SUITES = ["store/test_contract.py", "store/test_kafka_guards.py", "test_exactly_once.py"]
SELECTED = "not sqlite and not empty_markers"  # this version's cleaner leaves none to read past


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_store_keeps_its_contract_on_kafka_2_8(pytestconfig):
    suites = [pytestconfig.rootpath / "tests" / suite for suite in SUITES]
    with old_broker() as bootstrap:
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-k", SELECTED, *suites],
            env=os.environ | {"BRIDGE_TEST_KAFKA": bootstrap},
            capture_output=True,
            text=True,
        )

    assert result.returncode == 0, result.stdout

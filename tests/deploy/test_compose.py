"""The compose stack, as far as it can be judged without a container engine."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError

import pytest
import yaml

from dev.kafka import free_ports
from dev.leash import Leashed
from dev.stage import fetch, until
from dev.toolchain import program

COMPOSE = Path(__file__).parents[2] / "deploy" / "compose.yaml"

pytestmark = pytest.mark.xdist_group("compose")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@pytest.fixture(scope="module")
def services():
    """As Compose reads them, which it does only for a valid file."""
    result = run(program("docker-compose"), "--file", COMPOSE, "config", "--format=json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def mounts(service):
    return {volume["target"]: Path(volume["source"]) for volume in service.get("volumes", [])}


def test_every_service_has_a_health_check_and_publishes_to_loopback_alone(services):
    assert all(service["healthcheck"]["test"] for service in services.values())
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_every_mounted_path_exists(services):
    paths = [path for service in services.values() for path in mounts(service).values()]
    assert [path for path in paths if not path.exists()] == []


def test_grafana_is_pointed_at_the_dashboards(services):
    files = mounts(services["grafana"])
    provisioning = yaml.safe_load(
        files["/etc/grafana/provisioning/dashboards/bridge.yaml"].read_text()
    )
    assert list(files[provisioning["providers"][0]["options"]["path"]].glob("*.json"))


def test_promtool_accepts_the_configuration_and_finds_the_rules(services, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        (tmp_path / Path(target).relative_to("/etc/prometheus")).write_text(source.read_text())
    result = run(program("promtool"), "check", "config", tmp_path / "prometheus.yml")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"[1-9]\d* rules found", result.stdout)


class Stack(ExitStack):
    """Compose's own commands and files, with each address and mounted path moved to this host."""

    def __init__(self, services, folder, bootstrap, name):
        super().__init__()
        self._services, self._folder = services, folder
        listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        self._moves = {re.search(r"kafka:\d+", listeners)[0]: bootstrap}
        self._moves["name: threadpage"] = f"name: {name}"
        inner = {"simulator": 8090, "receiver": 8091, "gateway": 8080}
        for (service, port), free in zip(inner.items(), free_ports(3), strict=True):
            self._moves |= {f"{host}:{port}": f"127.0.0.1:{free}" for host in (service, "0.0.0.0")}
            self._moves[f"127.0.0.1:{port}"] = f"127.0.0.1:{free}"
            self._moves[f"'127.0.0.1', {port}"] = f"'127.0.0.1', {free}"

    def local(self, text):
        moved = re.sub("|".join(map(re.escape, self._moves)), lambda at: self._moves[at[0]], text)
        assert set(re.findall(r"([\w.]+):\d+", moved)) <= {"127.0.0.1"}, "an address is not moved"
        return moved

    def start(self, name):
        """Returns its log, once its health check passes."""
        service, log = self._services[name], self._folder / f"{name}.log"
        for target, source in mounts(service).items():
            copy = self._folder / source.name
            copy.write_text(self.local(source.read_text()))
            self._moves[target] = str(copy)
        variables = [f"{key}={value}" for key, value in service.get("environment", {}).items()]
        command = [sys.executable, "-m", "bridge", *map(self.local, service["command"])]
        self.callback(Leashed(["env", *variables, *command], log).kill)
        _, _python, *check = map(self.local, service["healthcheck"]["test"])
        until(lambda: run(sys.executable, *check).returncode == 0, every=0.3)
        return log


def test_an_event_goes_from_the_simulator_through_kafka_to_the_receiver(
    services, kafka, name, tmp_path
):
    with Stack(services, tmp_path, kafka.bootstrap, name) as stack:
        stack.start("simulator")
        received = stack.start("receiver")
        stack.start("gateway")
        until(lambda: re.search(r"^204 \S", received.read_text(), re.MULTILINE))

        scraping = mounts(services["prometheus"])["/etc/prometheus/prometheus.yml"].read_text()
        [target] = yaml.safe_load(scraping)["scrape_configs"][0]["static_configs"][0]["targets"]
        assert b"bridge_events_published_total{" in fetch(stack.local(f"http://{target}/metrics"))
        token = {"BRIDGE_ADMIN_TOKEN": services["gateway"]["environment"]["BRIDGE_ADMIN_TOKEN"]}
        status = "-m", "bridge", "status", "--url", stack.local("http://gateway:8080")
        assert "sample" in run(sys.executable, *status, env=os.environ | token).stdout
        with pytest.raises(HTTPError, match="401"):
            fetch(stack.local("http://receiver:8091/hooks"), {"id": "unsigned"})


def test_the_receiver_refuses_a_bad_secret_without_showing_it():
    result = run(
        sys.executable, "-m", "bridge", "receive", env=os.environ | {"WEBHOOK_SECRET": "hunter2"}
    )
    assert result.returncode == 2
    assert "set WEBHOOK_SECRET" in result.stderr
    assert "hunter2" not in result.stderr

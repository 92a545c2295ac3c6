"""What the chart renders, what it refuses, and that the gateway runs from the result."""

import json
import sys
from contextlib import suppress

import aiohttp
import pytest
import yaml
from click.testing import CliRunner

from bridge.cli import main
from dev import generate
from dev.kubernetes import CHART, render
from dev.leash import Leashed
from dev.toolchain import ToolError
from tests.harness import until

KAFKA = {"bootstrap_servers": "kafka:9092"}


def rendered(config=None, **values):
    values = {"existingSecret": "threadpage", "config": {"kafka": KAFKA} | (config or {})} | values
    return by_kind(render("--values=-", stdin=json.dumps(values)))


def example(name):
    return render("--values", CHART / "examples" / f"{name}.yaml")


def by_kind(manifests):
    return {each["kind"]: each for each in yaml.safe_load_all(manifests)}


def test_generated_files_match_their_sources():
    present = {path: path.read_text() for path in generate.present()}
    assert present == generate.wanted(), "run `make generate`"


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("admin_token", "hunter2"),
        ("accounts.acme.token", "hunter2"),
        ("accounts.acme.feeds.notes.token", "hunter2"),
        ("kafka.sasl.password", "hunter2"),
        ("kafka.sasl.oauth.client_secret", "hunter2"),
        ("kafka.tls.key_password", "hunter2"),
        ("endpoints.search.secret", "{hunter2,hunter3}"),
        ("endpoints.search.api_key", "hunter2"),
        ("endpoints.search.headers.X-Key", "hunter2"),
        ("endpoints.search.url", "https://search.example/?hunter2"),
        ("readers.reports.token", "hunter2"),
    ],
)
def test_an_inline_secret_is_refused_without_being_shown(path, value):
    with pytest.raises(ToolError, match=rf"config\.{path} may be a secret.*_file") as refusal:
        render("--values", CHART / "examples/minimal.yaml", f"--set=config.{path}={value}")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"config": {"kafka": {}}}, "bootstrap_servers is required"),
        ({"existingSecret": ""}, "has no token: set existingSecret"),
        ({"config": {"accounts": {"a": {}, "b": {}}}}, "accounts.b needs a token_file"),
        ({"config": {"admin_token_file": "/secrets/threadpage-2/key"}}, "is not mounted"),
        ({"config": {"kafka": KAFKA | {"tls": None}}}, "write tls: true"),
        ({"config": {"listen": "0.0.0.0:9000"}}, "set listen.host and listen.port"),
        ({"terminationGracePeriodSeconds": 16}, "must be above 16"),
        ({"config": {"name": "${NAME}"}}, "variable"),
        ({"config": {"admin_token_file": "/tmp/token"}}, "admin_token_file"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"listen": {"port": 99999}}, "listen/port"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_reason(values, reason):
    with pytest.raises(ToolError, match=reason):
        rendered(**values)


def test_the_configuration_is_passed_through_and_restarts_no_pod():
    feeds = {"token": {"repeat_window": {"ids": 10_000_000}}, "bare": None}
    changed = rendered({"accounts": {"acme": {"feeds": feeds}}})
    assert yaml.safe_load(changed["ConfigMap"]["data"]["bridge.yaml"]) == {
        "kafka": KAFKA,
        "accounts": {"acme": {"feeds": feeds, "token_file": "/secrets/threadpage/token"}},
    }
    assert changed["Deployment"] == rendered()["Deployment"]


@pytest.mark.parametrize("name", sorted(path.stem for path in CHART.glob("examples/*")))
def test_the_gateway_accepts_every_example(name, tmp_path):
    data = next(each["data"] for each in yaml.safe_load_all(example(name)) if "data" in each)
    file = tmp_path / "bridge.yaml"
    file.write_text(data["bridge.yaml"])
    result = CliRunner().invoke(main, ["check", "--offline", "-c", str(file)])
    assert result.exit_code == 0, result.output


def test_the_network_policy_opens_the_ports_that_the_configuration_names():
    egress = by_kind(example("managed-kafka"))["NetworkPolicy"]["spec"]["egress"]
    ports = {each["port"] for rule in egress for each in rule.get("ports", [])}
    assert ports == {53, 443, 9092, 8443}


def test_runbook_links_can_point_to_a_teams_own_copy():
    rules = rendered(prometheusRule={"enabled": True, "runbookUrl": "https://wiki.example/r"})
    assert "https://wiki.example/r#" in str(rules["PrometheusRule"])
    assert "docs/runbook.md" not in str(rules["PrometheusRule"])


def test_alerts_and_dashboards_arrive_unchanged():
    manifests = example("strimzi")
    alerts = yaml.safe_load((generate.DASHBOARDS / "alerts.yaml").read_text())
    assert by_kind(manifests)["PrometheusRule"]["spec"] == alerts
    dashboards = {
        key: json.loads(text)
        for each in yaml.safe_load_all(manifests)
        if "grafana_dashboard" in each["metadata"]["labels"]
        for key, text in each["data"].items()
    }
    assert dashboards
    assert dashboards == {
        f"threadpage-bridge-{path.name}": json.loads(path.read_text())
        for path in generate.DASHBOARDS.glob("*.json")
    }


def project(folder, files):
    """Writes a volume as the kubelet does: links into a folder that one rename replaces."""
    version = folder / f"..{len(list(folder.glob('*')))}"
    version.mkdir(parents=True)
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in files:
        with suppress(FileExistsError):
            (folder / name).symlink_to(f"..data/{name}")


def lay_out(root, pod, config_map, secrets):
    """The command of the pod's container, with its mounts and every path to them under `root`."""
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}

    def moved(text):
        for folder in "/config/", "/secrets/":
            text = text.replace(folder, f"{root}{folder}")
        return text

    for mount in container["volumeMounts"]:
        assert "subPath" not in mount
        match volumes[mount["name"]]:
            case {"secret": {"secretName": name}}:
                files = secrets[name]
            case {"configMap": {"name": name}} if name == config_map["metadata"]["name"]:
                files = {key: moved(text) for key, text in config_map["data"].items()}
            case _:
                files = {}
        project(root / mount["mountPath"].lstrip("/"), files)
    environment = [f"{each['name']}={each['value']}" for each in container.get("env", [])]
    entry_point = ["env", "-i", f"TMPDIR={root}/tmp", *environment, sys.executable, "-m", "bridge"]
    return [*entry_point, *map(moved, container["args"])]


async def test_the_gateway_runs_from_the_rendered_pod_and_takes_a_rotated_secret(kafka_rig):
    rig, root = kafka_rig, kafka_rig.folder / "pod"
    account = rig.account_settings()
    secrets = {"threadpage": {"token": account.pop("token")}}
    manifests = rendered(
        {"name": rig.name, "kafka": rig.settings()["kafka"], "accounts": {"acme": account}},
        listen={"host": "127.0.0.1", "port": rig.port},
        test={"enabled": True},
    )
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}

    async def answers(probe):
        target = container[probe]["httpGet"]
        url = f"http://127.0.0.1:{ports[target['port']]}{target['path']}"
        with suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", url) as response:
                return response.status == 200

    stale = {"threadpage": {"token": "tp_revoked"}}
    log = rig.folder / "pod.log"
    processes = [Leashed(lay_out(root, pod, manifests["ConfigMap"], stale), log)]
    try:
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            await until(lambda probe=probe: answers(probe))
        project(root / "secrets/threadpage", secrets["threadpage"])
        await until(lambda: rig.token.subscriptions)

        check = lay_out(root / "test", manifests["Pod"]["spec"], manifests["ConfigMap"], secrets)
        processes.append(Leashed(check, log))
        await until(lambda: processes[1].status() is not None)
        processes[0].stop(pod["terminationGracePeriodSeconds"])
        assert [process.status() for process in processes] == [0, 0], log.read_text()
    finally:
        for process in processes:
            process.kill()

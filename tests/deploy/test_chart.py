"""What the chart renders, what it refuses, and that the gateway runs from the result."""

import json
from contextlib import suppress

import aiohttp
import pytest
import yaml
from click.testing import CliRunner

from bridge.cli import main
from bridge.web import console
from bridge.web.admin import PREFIX
from bridge.web.pull import ROUTE
from dev import generate
from dev.kubernetes import CHART, render
from dev.leash import Leashed
from dev.toolchain import ToolError
from tests.deploy.kubelet import lay_out, project
from tests.harness import until

KAFKA = {"bootstrap_servers": "kafka:9092"}


def rendered(config=None, **values):
    values = {"existingSecret": "threadpage", "config": {"kafka": KAFKA} | (config or {})} | values
    return by_kind(render("--values=-", stdin=json.dumps(values)))


def example(name):
    return render("--values", CHART / "examples" / f"{name}.yaml")


def by_kind(manifests):
    return {each["kind"]: each for each in yaml.safe_load_all(manifests)}


def pod_of(manifests):
    return manifests["Deployment"]["spec"]["template"]["spec"]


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
        ("operators.support.token", "hunter2"),
        ("proxy", "http://me:hunter2@proxy.example:3128"),
        ("accounts.acme.proxy", "http://me:hunter2@proxy.example:3128"),
        ("endpoints.search.url", "https://search.example/?a=${A}&key=hunter2"),
        ("kafka.sasl.password", "hunter2${SUFFIX}"),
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
        ({"config": {"name": "${NAME}"}, "env": [{"name": "OTHER", "value": "x"}]}, "variable"),
        ({"config": {"endpoints": {"crm": {"feeds": None}}}}, "crm.feeds is empty"),
        ({"config": {"accounts_dir": "/customers"}}, "is not mounted"),
        (
            {"config": {"accounts_dir": "/a"}, "accountsSecrets": ["a"]},
            "remove config.accounts_dir",
        ),
        ({"existingConfigMap": "mine"}, "keep one of the two"),
        ({"serviceAccount": {"annotations": {"a": "b"}}}, "serviceAccount.create"),
        ({"ingress": {"enabled": True}}, "ingress.hosts is empty"),
        ({"ingress": {"host": "bridge.example"}}, "host"),
        ({"image": {"digest": "latest"}}, "image/digest"),
        ({"env": {"HTTPS_PROXY": "http://proxy.example"}}, "env"),
        ({"env": [{"name": "A", "vaule": "x"}]}, "vaule"),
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
        "listen": "0.0.0.0:8080",
        "accounts": {"acme": {"feeds": feeds, "token_file": "/secrets/threadpage/token"}},
    }
    assert changed["Deployment"] == rendered()["Deployment"]


@pytest.mark.parametrize("name", sorted(path.stem for path in CHART.glob("examples/*")))
def test_the_gateway_accepts_every_example(name, tmp_path):
    manifests = example(name)
    data = next(each["data"] for each in yaml.safe_load_all(manifests) if "data" in each)
    (container,) = pod_of(by_kind(manifests))["containers"]
    environment = {each["name"]: "made-up" for each in container.get("env", [])}
    project(tmp_path / "accounts", {"acme.yaml": "token: tp_made_up"})
    file = tmp_path / "bridge.yaml"
    file.write_text(data["bridge.yaml"].replace(": /accounts", f": {tmp_path}/accounts"))
    result = CliRunner().invoke(main, ["check", "--offline", "-c", str(file)], env=environment)
    assert result.exit_code == 0, result.output


def test_the_network_policy_opens_the_ports_that_the_configuration_names():
    egress = by_kind(example("managed-kafka"))["NetworkPolicy"]["spec"]["egress"]
    ports = {each["port"] for rule in egress for each in rule.get("ports", [])}
    assert ports == {53, 443, 9092, 8443}


def test_variables_reach_the_gateway_and_its_check_and_may_stand_for_secrets():
    env = [{"name": "HTTPS_PROXY", "value": "http://proxy.example:3128"}]
    env_from = [{"secretRef": {"name": "secrets"}}]
    endpoint = {
        "url": "https://me:${PASSWORD}@crm.example/?key=${KEY}",
        "secret": ["${NEW}", "${OLD}"],
        "headers": {"Authorization": "Bearer ${TOKEN}"},
        "body": {"token": "{id}", "note_file": "{data.note.id}"},
    }
    config = {"accounts": {"acme": {"token": "${THREADPAGE}"}}, "endpoints": {"crm": endpoint}}
    on = {"enabled": True}
    manifests = rendered(config, env=env, envFrom=env_from, test=on, networkPolicy=on)
    assert config.items() <= yaml.safe_load(manifests["ConfigMap"]["data"]["bridge.yaml"]).items()
    for pod in pod_of(manifests), manifests["Pod"]["spec"]:
        assert (pod["containers"][0]["env"], pod["containers"][0]["envFrom"]) == (env, env_from)
    assert {"port": 3128} in manifests["NetworkPolicy"]["spec"]["egress"][1]["ports"]


def test_the_usual_values_arrive_where_charts_put_them():
    on, digest, notes = {"enabled": True}, "sha256:" + "ab" * 32, {"a.example/b": "c"}
    sidecar = {"name": "sidecar", "image": "sidecar", "securityContext": {"runAsUser": 7}}
    relabeling = {"action": "drop", "sourceLabels": ["account"], "regex": "test-.*"}
    manifests = rendered(
        commonLabels={"team": "data", "app.kubernetes.io/name": "mistake"},
        image={"digest": digest},
        serviceAccount={"create": True, "annotations": notes},
        service={"annotations": notes},
        ingress=on | {"hosts": [{"host": "bridge.example"}], "annotations": notes},
        initContainers=[{"name": "wait", "image": "wait"}],
        extraContainers=[sidecar],
        serviceMonitor=on | {"metricRelabelings": [relabeling]},
        test=on,
    )
    pod, template = pod_of(manifests), manifests["Deployment"]["spec"]["template"]
    for each in *manifests.values(), template:
        assert each["metadata"]["labels"]["team"] == "data"
        assert each["metadata"]["labels"]["app.kubernetes.io/name"] == "threadpage-bridge"
    assert "team" not in manifests["Deployment"]["spec"]["selector"]["matchLabels"]
    for kind in "ServiceAccount", "Service", "Ingress":
        assert manifests[kind]["metadata"]["annotations"] == notes
    assert pod["serviceAccountName"] == manifests["ServiceAccount"]["metadata"]["name"]
    assert pod["automountServiceAccountToken"] is False
    gateway, second = pod["containers"]
    assert (gateway["image"], second) == (f"threadpage-bridge@{digest}", sidecar)
    assert pod["initContainers"][0]["securityContext"] == gateway["securityContext"]
    assert len(manifests["Pod"]["spec"]["containers"]) == 1, "a sidecar would never let it end"
    assert manifests["ServiceMonitor"]["spec"]["endpoints"][0]["metricRelabelings"] == [relabeling]


def test_an_ingress_leads_to_the_console_the_api_and_pull_feeds_but_not_to_metrics():
    (rule,) = by_kind(example("confluent-cloud"))["Ingress"]["spec"]["rules"]

    def is_routed(path):
        return any(
            path.startswith(each["path"] + "/")
            if each["pathType"] == "Prefix"
            else path == each["path"]
            for each in rule["http"]["paths"]
        )

    assert all(
        map(is_routed, [*(each.path for each in console.routes()), f"{PREFIX}/status", ROUTE])
    )
    assert not is_routed("/metrics")


def test_extra_objects_are_expanded_as_objects_and_as_text():
    text = "apiVersion: v1\nkind: Secret\nmetadata: {name: {{ .Release.Name }}}"
    assert rendered(extraObjects=[text])["Secret"]["metadata"]["name"] == "threadpage-bridge"
    assert by_kind(example("proxy-external-secrets"))["ExternalSecret"]["metadata"] == {
        "name": "threadpage"
    }


def test_a_config_map_of_ones_own_replaces_the_charts():
    manifests = by_kind(render("--set=existingConfigMap=mine"))
    assert "ConfigMap" not in manifests
    assert {"name": "config", "configMap": {"name": "mine"}} in pod_of(manifests)["volumes"]
    with pytest.raises(ToolError, match="would cut Kafka off"):
        render("--set=existingConfigMap=mine,networkPolicy.enabled=true")


def test_customers_secrets_take_no_account_away_and_need_none_beside_them():
    def accounts(**values):
        manifests = rendered(accountsSecrets=["customers"], **values)
        return yaml.safe_load(manifests["ConfigMap"]["data"]["bridge.yaml"]).get("accounts")

    assert list(accounts()) == ["default"]
    assert accounts(existingSecret="") is None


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


async def test_the_gateway_runs_from_the_rendered_pod_and_takes_a_rotated_secret(kafka_rig):
    rig, root = kafka_rig, kafka_rig.folder / "pod"
    account = rig.account_settings()
    secrets = {"threadpage": {"token": account.pop("token")}}
    manifests = rendered(
        {"name": rig.name, "kafka": rig.settings()["kafka"], "accounts": {"acme": account}},
        listen={"host": "127.0.0.1", "port": rig.port},
        test={"enabled": True},
    )
    pod = pod_of(manifests)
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
    config_map = manifests["ConfigMap"]
    processes = [Leashed(lay_out(root, pod, config_map, stale), log)]
    try:
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            await until(lambda probe=probe: answers(probe))
        project(root / "secrets/threadpage", secrets["threadpage"])
        await until(lambda: rig.token.subscriptions)

        check = lay_out(root / "test", manifests["Pod"]["spec"], config_map, secrets)
        processes.append(Leashed(check, log))
        await until(lambda: processes[1].status() is not None)
        processes[0].stop(pod["terminationGracePeriodSeconds"])
        assert [process.status() for process in processes] == [0, 0], log.read_text()
    finally:
        for process in processes:
            process.kill()

"""The chart before a real API server, in a namespace that demands Pod Security `restricted`."""

import json

import pytest

from dev.generate import MANIFESTS
from dev.kubernetes import CHART, api_server, render
from dev.toolchain import ToolError
from tests.deploy.guide import Reader
from tests.harness import until
from tests.operating import Operator

pytestmark = pytest.mark.xdist_group("kubernetes")

EXAMPLES = CHART / "examples"
MINIMAL = ("--values", EXAMPLES / "minimal.yaml")
CONTAINERS = "initContainers", "extraContainers"
OPERATOR_KINDS = {
    "ServiceMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
    "ExternalSecret": "external-secrets.io",
}


def operator_kind(kind, group):
    """Makes a kind of an operator known, with its `spec` unchecked."""
    plural = f"{kind.lower()}s"
    spec = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster():
    with api_server() as server:
        for kind, group in OPERATOR_KINDS.items():
            server.kubectl("create", "-f-", stdin=json.dumps(operator_kind(kind, group)))
        server.kubectl("create", "namespace", "strict")
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("warn", "enforce")]
        server.kubectl("label", "namespace", "strict", *labels)
        server.kubectl("config", "set-context", "--current", "--namespace=strict")
        server.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield server


def validate(cluster, manifests):
    strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    return cluster.kubectl("apply", *strictly, "-f-", stdin=manifests)


@pytest.mark.parametrize("example", sorted(EXAMPLES.iterdir()), ids=lambda path: path.stem)
def test_every_example_passes_strict_validation(cluster, example):
    assert "deployment.apps/" in validate(cluster, render("--values", example))


def test_the_plain_manifests_pass_strict_validation(cluster):
    manifests = (MANIFESTS / "threadpage-bridge.yaml").read_text()
    assert "deployment.apps/" in validate(cluster, manifests)


def test_added_containers_meet_the_restricted_policy_with_no_settings_of_their_own(cluster):
    added = [f"--set={key}[0].name={key.lower()},{key}[0].image=busybox" for key in CONTAINERS]
    assert "deployment.apps/" in validate(cluster, render(*MINIMAL, *added))


def test_the_validation_refuses_a_pod_that_may_be_root(cluster):
    with pytest.raises(ToolError, match="would violate PodSecurity"):
        validate(cluster, render(*MINIMAL, "--set=podSecurityContext.runAsNonRoot=false"))


def test_the_chart_installs_upgrades_and_rolls_back(cluster):
    def deployed():
        kinds = "deployment,configmap,service,pdb,servicemonitor,prometheusrule"
        items = json.loads(cluster.kubectl("get", kinds, "-ojson"))["items"]
        return {
            (item["kind"], item["metadata"]["name"]): item.get("spec") or item["data"]
            for item in items
        }

    name = "live-threadpage-bridge"
    cluster.helm("install", "live", CHART, *MINIMAL)
    installed = deployed()
    assert installed["Deployment", name]["replicas"] == 2

    cluster.helm("upgrade", "live", CHART, "-f", EXAMPLES / "strimzi.yaml", "--set=replicas=3")
    upgraded = deployed()
    assert upgraded["Deployment", name]["replicas"] == 3
    assert "SCRAM-SHA-512" in upgraded["ConfigMap", name]["bridge.yaml"]
    assert ("PrometheusRule", name) in upgraded

    cluster.helm("rollback", "live", "1")
    assert deployed() == installed


async def test_the_guide_leads_to_events_in_kafka_a_webhook_and_customers_who_restart_no_pod(
    cluster, kafka_rig, receiver, monkeypatch
):
    rig, customer = kafka_rig, kafka_rig.sim.add_account("acme")
    customer_token = customer.add_token()
    async with Reader(cluster, rig, receiver.url, customer_token.secret) as reader:
        await reader.follows("1.", "2.", "3.")
        await reader.retries("4.", until_it_prints="running")
        await until(lambda: rig.token.subscriptions)
        (first,) = rig.account.emit()
        await rig.published(including=first)
        assert first in await reader.follows("4.")

        await reader.follows("5.", blocks=slice(1))
        monkeypatch.setattr(
            "tests.receiver.SECRET", reader.secrets()["threadpage"]["search-secret"]
        )
        await reader.retries("5.", blocks=slice(1, None), until_it_prints="delivered")
        await receiver.has(rig.account.emit())
        token = await reader.follows("6.")
        assert (await Operator(reader, token).get("/status"))["you"]["role"] == "operator"

        await reader.follows("7.")
        await reader.retries("4.", until_it_prints="acme")
        await until(lambda: customer_token.subscriptions)
        await rig.published(including=customer.emit()[0])
        assert reader.pods_started == 2, "at the install, and when accountsSecrets was set"

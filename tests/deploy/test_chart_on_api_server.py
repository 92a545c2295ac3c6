"""The chart before a real API server, in a namespace that demands Pod Security `restricted`."""

import json

import pytest

from dev.generate import MANIFESTS
from dev.kubernetes import CHART, api_server, render
from dev.toolchain import ToolError

pytestmark = pytest.mark.xdist_group("kubernetes")

EXAMPLES = CHART / "examples"
MINIMAL = ("--values", EXAMPLES / "minimal.yaml")


def operator_kind(kind):
    """Makes a kind of the Prometheus operator known, with its `spec` unchecked."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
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
        for kind in "ServiceMonitor", "PrometheusRule":
            server.kubectl("create", "-f-", stdin=json.dumps(operator_kind(kind)))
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

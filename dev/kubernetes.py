"""Helm, and a real Kubernetes API server on loopback. It has no nodes, so no pod runs.

Every command names its own kubeconfig, so none can reach a developer's cluster.
"""

import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import trustme
import yaml

from dev.kafka import HOST, free_ports
from dev.leash import Leashed
from dev.stage import until
from dev.toolchain import ToolError, program

CHART = Path(__file__).parent.parent / "helm"
COMMAND_SECONDS = 120


def render(*options: str | Path, stdin: str = "") -> str:
    """The chart's manifests, for a release that has the chart's name."""
    command = ("template", "threadpage-bridge", CHART, *options)
    return _run(Path(os.devnull), "helm", *command, stdin=stdin)


@dataclass(frozen=True)
class ApiServer:
    kubeconfig: Path

    def helm(self, *arguments: str | Path) -> str:
        return _run(self.kubeconfig, "helm", *arguments)

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return _run(self.kubeconfig, "kubectl", *arguments, stdin=stdin)


@contextmanager
def api_server() -> Iterator[ApiServer]:
    client_port, peer_port, port = free_ports(3)
    etcd, peer = f"http://{HOST}:{client_port}", f"http://{HOST}:{peer_port}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kubernetes-")))
        server, log = ApiServer(_write_credentials(folder, port)), folder / "output.log"

        def start(name: str, **flags: object) -> Leashed:
            options = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            process = Leashed([program(name), *options], log)
            stack.callback(process.kill)
            return process

        processes = [
            start(
                "etcd",
                data_dir=folder / "etcd",
                listen_client_urls=etcd,
                advertise_client_urls=etcd,
                listen_peer_urls=peer,
                initial_advertise_peer_urls=peer,
                initial_cluster=f"default={peer}",
            ),
            start(
                "kube-apiserver",
                etcd_servers=etcd,
                bind_address=HOST,
                advertise_address=HOST,
                secure_port=port,
                tls_cert_file=folder / "server.pem",
                tls_private_key_file=folder / "server.pem",
                token_auth_file=folder / "tokens.csv",
                authorization_mode="RBAC",
                service_account_issuer=f"https://{HOST}:{port}",
                service_account_key_file=folder / "server.pem",
                service_account_signing_key_file=folder / "server.pem",
                service_cluster_ip_range="10.96.0.0/24",
                endpoint_reconciler_type="none",
                disable_admission_plugins="ServiceAccount",  # no controller creates the accounts
            ),
        ]

        def ready() -> str | None:
            if any(process.status() is not None for process in processes):
                raise ToolError(f"The API server did not start:\n{log.read_text()[-4000:]}")
            with suppress(ToolError):
                return server.kubectl("get", "--raw=/readyz")
            return None

        until(ready, every=0.5)
        yield server


def _write_credentials(folder: Path, port: int) -> Path:
    """The server's key and its one token. Returns the kubeconfig that goes with them."""
    authority, token = trustme.CA(), secrets.token_hex()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": f"https://{HOST}:{port}", "certificate-authority": "ca.pem"}
    settings = {
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        "current-context": "local",
    }
    kubeconfig = folder / "kubeconfig"
    kubeconfig.touch(0o600)
    kubeconfig.write_text(yaml.safe_dump(settings))
    return kubeconfig


def _run(kubeconfig: Path, name: str, *arguments: str | Path, stdin: str = "") -> str:
    with tempfile.TemporaryDirectory() as home:
        result = subprocess.run(
            [program(name), *arguments],
            env={"KUBECONFIG": str(kubeconfig), "HOME": home},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
    if result.returncode:
        raise ToolError(f"{name} failed:\n{result.stderr}{result.stdout}")
    return result.stdout

"""Someone who types the commands of the Kubernetes guide, on an API server that has no node.

What would need a node is done here: the Deployment's pod runs as one plain process.
"""

import asyncio
import base64
import json
import os
import re
import shlex
import time
from contextlib import suppress

import aiohttp
import yaml

from dev.kubernetes import CHART, ApiServer
from dev.leash import Leashed
from dev.toolchain import program
from tests.deploy.kubelet import lay_out
from tests.harness import until

GUIDE = (CHART.parent / "docs/kubernetes.md").read_text()
NAME = "threadpage-bridge"
PATIENCE_SECONDS = 40
NEEDS_A_NODE = re.compile(r"kubectl (rollout status|exec|port-forward) .*")


def blocks_of(step):
    (section,) = [each for each in GUIDE.split("\n## ") if each.startswith(step)]
    return re.findall(r"```sh\n(.+?)```", section, re.S)


class Reader:
    def __init__(self, cluster, rig, receiver_url, customer_token):
        self.url = f"http://127.0.0.1:{rig.port}"
        self.pods_started = 0
        self._rig = rig
        self._pod = self._process = None
        self._folder = rig.folder / "clone"
        self._folder.mkdir()
        (self._folder / "helm").symlink_to(CHART)

        # A namespace of its own, and what must differ from the guide on a shared test machine.
        self._cluster = ApiServer(cluster.kubeconfig.with_name("guide"))
        self._cluster.kubeconfig.write_text(cluster.kubeconfig.read_text())
        self._cluster.kubectl("create", "namespace", "guide")
        self._cluster.kubectl("config", "set-context", "--current", "--namespace=guide")
        config = {"name": rig.name, "api_url": rig.sim.api_url, "kafka": {"shards": 2}}
        local = {"config": config, "listen": {"host": "127.0.0.1", "port": rig.port}}
        (self._folder / "local.yaml").write_text(yaml.safe_dump(local))
        self._environment = {
            "PATH": f"{program('kubectl').parent}:{os.environ['PATH']}",
            "HOME": str(self._folder),
            "KUBECONFIG": str(self._cluster.kubeconfig),
            "REGISTRY": "registry.example",
            "BROKERS": rig.bootstrap,
            "THREADPAGE_TOKEN": rig.token.secret,
            "RECEIVER": receiver_url,
            "ACME_TOKEN": customer_token,
        }

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if self._process:
            self._process.kill()

    async def follows(self, *steps, blocks=slice(None)):
        """What the steps' commands print. Each must succeed."""
        printed = ""
        for block in [block for step in steps for block in blocks_of(step)[blocks]]:
            helm = shlex.quote(str(program("helm")))
            functions = f'docker() {{ :; }}; helm() {{ {helm} "$@" --values local.yaml; }}\n'
            printed += await self._run("bash", "-ec", functions + NEEDS_A_NODE.sub("", block))
            for command in NEEDS_A_NODE.finditer(block):
                printed += await self._as_node(shlex.split(command[0]))
        return printed

    async def retries(self, step, until_it_prints, blocks=slice(1)):
        """For a step that works once the gateway has caught up."""

        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(AssertionError):
                if until_it_prints in await self.follows(step, blocks=blocks):
                    return
        assert until_it_prints in await self.follows(step, blocks=blocks)

    def secrets(self):
        return {
            each["metadata"]["name"]: {
                key: base64.b64decode(value).decode() for key, value in each.get("data", {}).items()
            }
            for each in self._get("secrets", "--field-selector=type=Opaque")["items"]
        }

    def update_files(self, arguments=None):
        """As the kubelet does now and then. Gives the pod, and its command."""
        pod = self._get(f"deployment/{NAME}")["spec"]["template"]["spec"]
        config_map, root = self._get(f"configmap/{NAME}"), self._rig.folder / "pod"
        return pod, lay_out(root, pod, config_map, self.secrets(), arguments)

    async def _as_node(self, words):
        match words:
            case ["kubectl", "rollout", "status", target] if target == f"deployment/{NAME}":
                self._pod, command = self.update_files()
                if self._process:
                    self._process.stop(30)
                self._process = Leashed(command, self._rig.folder / "pod.log")
                self.pods_started += 1
                await until(self._is_ready)
            case ["kubectl", "exec", target, "--", "threadpage-bridge", *arguments]:
                pod, command = self.update_files(arguments)
                assert (target, pod) == (f"deployment/{NAME}", self._pod), "pods would restart"
                return await self._run(*command)
            case ["kubectl", "port-forward", service, _]:
                self._get(service)
            case _:
                raise NotImplementedError(words)
        return ""

    async def _is_ready(self):
        with suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", f"{self.url}/readyz") as response:
                return response.ok

    def _get(self, *what):
        return json.loads(self._cluster.kubectl("get", *what, "-ojson"))

    async def _run(self, *command):
        child = await asyncio.create_subprocess_exec(
            *command,
            cwd=self._folder,
            env=self._environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        printed, errors = await child.communicate()
        assert child.returncode == 0, (command, printed, errors)
        return printed.decode()

"""A real forward proxy, proxy.py, that asks for a password. To it, every name is loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from proxy.http.exception import HttpRequestRejected
from proxy.http.proxy import HttpProxyBasePlugin

PASSWORD, ENCODED_PASSWORD = "p@ss/word", "p%40ss%2Fword"


class LoopbackOnly(HttpProxyBasePlugin):
    def resolve_dns(self, host, port):
        return "127.0.0.1", None

    def before_upstream_connection(self, request):
        if request.host == b"forbidden.test":
            raise HttpRequestRejected(status_code=403, reason=b"Forbidden")
        with Path(os.environ["PROXY_CALLS"]).open("ab") as calls:
            calls.write(b"%b %b\n" % (request.method, request.host))
        return request


class ForwardProxy(NamedTuple):
    address: str
    log: Path

    @property
    def url(self):
        return f"http://user:{ENCODED_PASSWORD}@{self.address}"

    def calls(self):
        """The first request of each connection, such as "CONNECT hooks.test"."""
        return set(self.log.read_text().splitlines())


@contextmanager
def forward_proxy(folder, port):
    log = folder / "calls"
    log.touch()
    options = f"--hostname 127.0.0.1 --port {port} --num-acceptors 1 --num-workers 1 --log-level c"
    command = [sys.executable, "-m", "proxy", *options.split(), "--basic-auth", f"user:{PASSWORD}"]
    command += ["--plugins", f"{__name__}.LoopbackOnly", "--data-dir", folder]
    environment = os.environ | {"PROXY_CALLS": str(log), "HOME": str(folder)}
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[1]) as process:
        try:
            while True:
                assert process.poll() is None, "the proxy did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield ForwardProxy(f"127.0.0.1:{port}", log)
        finally:
            process.terminate()

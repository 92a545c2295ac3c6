"""Programs and jars for development, fetched into `.tools/` without root.

A folder there is complete once it holds a stamp of what was asked for. It is built under a lock,
so processes that ask at once share one download, and an interrupted one starts afresh.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

TOOLS = Path(__file__).parent.parent / ".tools"
POMS = Path(__file__).parent / "poms"
OLDEST_JAVA = 17  # for Kafka 4
FETCH_SECONDS = 900
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
PROGRAMS = {  # by folder, each with its package
    "helm": {"helm": "kubernetes-helm 4.2.*"},
    "kubernetes": {
        "etcd": "etcd 3.*",
        "kube-apiserver": "kubernetes-server 1.34.*",
        "kubectl": "kubernetes-client 1.34.*",
    },
    "prometheus": {"prometheus": "prometheus 2.*"},
    "compose": {"docker-compose": "docker-compose 5.*"},
}


class ToolError(Exception):
    """A tool could not be fetched or started. The message says why."""


class _Java(NamedTuple):
    version: int
    home: str


def conda(name: str, *specs: str) -> Path:
    """The prefix `.tools/<name>`, holding conda-forge's packages for `specs`."""
    return _folder(name, " ".join(specs), lambda prefix: asyncio.run(_install(prefix, specs)))


@cache
def java() -> Path:
    """The `java` on PATH if it is new enough, or else conda-forge's."""
    found = shutil.which("java")
    if found and _inspect(Path(found)).version >= OLDEST_JAVA:
        return Path(found)
    return _java_prefix() / "bin" / "java"


def jars(name: str) -> Path:
    """The folder `.tools/<name>`, holding the runtime dependencies of `dev/poms/<name>.xml`."""
    pom = POMS / f"{name}.xml"
    return _folder(name, pom.read_text(), lambda folder: _copy_dependencies(pom, folder))


def program(name: str) -> Path:
    """One of `PROGRAMS`, in its pinned version whatever is on PATH; or `promtool`."""
    if name == "promtool":  # conda-forge's Prometheus comes without it
        return Path(shutil.which(name) or _folder(name, "debian", _unpack_promtool) / name)
    folder = next(folder for folder, programs in PROGRAMS.items() if name in programs)
    return conda(folder, *dict.fromkeys(PROGRAMS[folder].values())) / "bin" / name


def _java_prefix() -> Path:
    return conda("java", "openjdk 21.*", "maven 3.*")


def _folder(name: str, wanted: str, build: Callable[[Path], None]) -> Path:
    folder = TOOLS / name
    stamp = folder / ".complete"
    with FileLock(TOOLS / f"{name}.lock", timeout=2 * FETCH_SECONDS):
        if not (stamp.exists() and stamp.read_text() == wanted):
            print(f"Fetching {name} into {folder} (once)", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            stamp.write_text(wanted)
    return folder


async def _install(prefix: Path, specs: tuple[str, ...]) -> None:
    import rattler  # heavy, and needed only on a machine that lacks a tool

    downloads = TOOLS / "downloads"
    async with asyncio.timeout(FETCH_SECONDS):
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)


def _copy_dependencies(pom: Path, folder: Path) -> None:
    maven = shutil.which("mvn") or _java_prefix() / "bin" / "mvn"
    options = [f"-DoutputDirectory={folder}", "-DincludeScope=runtime"]
    result = subprocess.run(
        [maven, "--batch-mode", "--quiet", "--file", pom, COPY_DEPENDENCIES, *options],
        env=os.environ | {"JAVA_HOME": _inspect(java()).home},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=FETCH_SECONDS,
    )
    if result.returncode:
        raise ToolError(f"Maven could not fetch the jars of {pom}:\n{result.stdout}")


def _unpack_promtool(folder: Path) -> None:
    """From the distribution's package, with package lists of its own so as to need no root."""
    if not shutil.which("apt-get"):
        raise ToolError("promtool is missing: install Prometheus, so that it is on PATH")
    with tempfile.TemporaryDirectory() as scratch:
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}", f"-oDir::Cache={scratch}"]

        def run(*command: str | Path) -> None:
            done = subprocess.run(
                command, cwd=scratch, capture_output=True, text=True, timeout=FETCH_SECONDS
            )
            if done.returncode:
                raise ToolError(f"promtool could not be fetched:\n{done.stderr}")

        run(*apt, "update")
        # Newer distributions give it a package of its own.
        run(*apt, "download", "?or(?exact-name(promtool),?exact-name(prometheus))")
        for package in Path(scratch).glob("*.deb"):
            run("dpkg-deb", "--extract", package, "unpacked")
        folder.mkdir()
        shutil.copy(Path(scratch, "unpacked/usr/bin/promtool"), folder)


def _inspect(program: Path) -> _Java:
    """Version 0 if it does not run, like the placeholder that macOS keeps on PATH."""
    said = subprocess.run(
        [program, "-XshowSettings:properties", "-version"],
        capture_output=True,
        text=True,
        timeout=60,
    ).stderr
    version = re.search(r"java\.specification\.version = (\d+)", said)
    home = re.search(r"java\.home = (.+)", said)
    return _Java(int(version[1]), home[1]) if version and home else _Java(0, "")


if __name__ == "__main__":
    jars("kafka")
    java()
    program("promtool")
    for programs in PROGRAMS.values():
        for name in programs:
            program(name)

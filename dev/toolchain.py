"""Programs, jars and npm packages for development, fetched into `.tools/` without root.

A folder there is complete once it holds a stamp of what was asked for. It is built under a lock,
so processes that ask at once share one download, and an interrupted one starts afresh.
"""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FONTS = """<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="relative">font-cache</cachedir>
</fontconfig>
"""


class ToolError(Exception):
    """A tool could not be fetched or started. The message says why."""


class _Java(NamedTuple):
    version: int
    home: str


def chromium() -> Path:
    """One of `BROWSERS` on PATH, or else the distribution's: conda-forge has none."""
    found = next(filter(None, map(shutil.which, BROWSERS)), None)
    return Path(found or _folder("chromium", "debian", _unpack_chromium) / "chromium")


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


def javac() -> Path:
    """The compiler beside `java()`, or conda-forge's if that is only a runtime."""
    beside = java().resolve().with_name("javac")
    return beside if beside.exists() else _java_prefix() / "bin" / "javac"


def npm(name: str, *packages: str) -> Path:
    """The folder `.tools/<name>/node_modules`, holding `packages`. None of their scripts is run."""
    return _folder(name, " ".join(packages), lambda prefix: _npm(prefix, packages)) / "node_modules"


@cache
def node() -> Path:
    """The `node` on PATH if npm is beside it, or else conda-forge's."""
    found = shutil.which("node")
    if found and Path(found).with_name("npm").exists():
        return Path(found)
    return conda("node", "nodejs 22.*") / "bin" / "node"


def axe() -> Path:
    """axe-core's script, which checks a page's accessibility."""
    return npm("axe", "axe-core@4.11") / "axe-core" / "axe.min.js"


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


def systemd_analyze() -> Path:
    """The one on PATH, or else the distribution's."""
    name = "systemd-analyze"
    return Path(shutil.which(name) or _folder(name, "debian", _unpack_systemd_analyze) / name)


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


def _npm(prefix: Path, packages: tuple[str, ...]) -> None:
    programs = node().parent
    options = ["--no-package-lock", "--no-save", "--ignore-scripts", "--no-audit", "--no-fund"]
    prefix.mkdir()
    result = subprocess.run(
        [programs / "npm", "install", f"--prefix={prefix}", *options, *packages],
        env=os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=FETCH_SECONDS,
    )
    if result.returncode:
        raise ToolError(f"npm could not fetch {', '.join(packages)}:\n{result.stderr}")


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
    # Newer distributions give it a package of its own.
    with _unpacked(
        "promtool", "download", "?or(?exact-name(promtool),?exact-name(prometheus))"
    ) as root:
        folder.mkdir()
        shutil.copy(root / "usr/bin/promtool", folder)


def _unpack_chromium(folder: Path) -> None:
    """With a font, which the machine may lack."""
    packages = "chromium-headless-shell", "chromium-common", "fonts-dejavu-core"
    fonts = folder / "fonts.conf"
    browser = "usr/lib/chromium/chromium-headless-shell"
    _unpack_program(folder, browser, packages, f"FONTCONFIG_FILE={fonts}")
    fonts.write_text(FONTS)


def _unpack_systemd_analyze(folder: Path) -> None:
    _unpack_program(folder, "usr/bin/systemd-analyze", ("systemd", "libsystemd-shared"))


def _unpack_program(folder: Path, path: str, packages: tuple[str, ...], *variables: str) -> None:
    """With the libraries that the machine lacks. A script named like the folder runs it."""
    only_fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
    with _unpacked(folder.name, *only_fetch, *packages) as root:
        shutil.move(root, folder)
    libraries = ":".join(sorted({str(library.parent) for library in folder.rglob("*.so*")}))
    command = ["env", f"LD_LIBRARY_PATH={libraries}", *variables, str(folder / path)]
    script = folder / folder.name
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)


@contextmanager
def _unpacked(tool: str, *fetch: str) -> Iterator[Path]:
    """The files of what `apt-get *fetch` downloads. Package lists of its own spare it root."""
    if not shutil.which("apt-get"):
        raise ToolError(f"{tool} is missing: install it, so that it is on PATH")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [f"-oDir::{each}={scratch}" for each in ("State::Lists", "Cache")]
        apt = ["apt-get", "-qq", "-oDebug::NoLocking=true", *folders]
        Path(scratch, "archives/partial").mkdir(parents=True)

        def run(*command: str | Path) -> None:
            done = subprocess.run(
                command, cwd=scratch, capture_output=True, text=True, timeout=FETCH_SECONDS
            )
            if done.returncode:
                raise ToolError(f"{tool} could not be fetched. Put it on PATH.\n{done.stderr}")

        run(*apt, "update")
        run(*apt, *fetch)
        for package in list(Path(scratch).rglob("*.deb")):
            run("dpkg-deb", "--extract", package, "unpacked")
        yield Path(scratch, "unpacked")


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
    chromium()
    axe()
    systemd_analyze()
    npm("asyncapi", "@asyncapi/parser@3")
    program("promtool")
    for programs in PROGRAMS.values():
        for name in programs:
            program(name)

"""Builds `deploy/Dockerfile` under buildah and runs `demo` in it, with no engine and no registry.

The base is a stand-in made of this machine's Python. Every image lives in a temporary store, so
nothing is left behind. Needs Linux and root.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from dev.toolchain import ToolError

PROJECT = Path(__file__).parent.parent
USER = 65532
STEP_SECONDS = 600
BASE, IMAGE = "localhost/stand-in", "localhost/threadpage-bridge"
PROGRAMS = ("sh", "mkdir", "chown")  # what the Dockerfile runs, beside Python
# What manylinux wheels take for granted, and Python itself may not link to.
WHEEL_LIBRARIES = r"=> (\S+/lib(?:dl|gcc_s|pthread|rt|stdc\+\+|util)\.so\.\d+)$"


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=STEP_SECONDS)
    if result.returncode:
        raise ToolError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


class Buildah:
    def __init__(self, folder: Path) -> None:
        self._store = (f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=vfs")

    def __call__(self, *arguments: str | Path) -> str:
        return run("buildah", *self._store, *arguments)


def download_wheels(folder: Path) -> None:
    """Outside the build, where pip has this machine's index and certificates."""
    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    wanted = settings["project"]["dependencies"] + settings["build-system"]["requires"]
    pins = PROJECT / "requirements-dev.txt"
    run(sys.executable, "-m", "pip", "download", "--dest", folder, "--constraint", pins, *wanted)


def make_base(buildah: Buildah) -> int:
    """Returns its size in bytes."""
    container = buildah("from", "scratch")
    root = Path(buildah("mount", container))
    _lay_out(root)
    variables = ("PATH=/usr/local/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels")
    buildah("config", *(f"--env={variable}" for variable in variables), container)
    buildah("run", "--isolation=chroot", container, "python", "-m", "ensurepip")
    buildah("commit", container, BASE)
    return _size(root)


def _lay_out(root: Path) -> None:
    library = Path(sysconfig.get_path("stdlib"))
    unwanted = shutil.ignore_patterns("site-packages", "test", "__pycache__", "config-*")
    shutil.copytree(library, root / "usr/local/lib" / library.name, ignore=unwanted)
    programs = {name: Path(shutil.which(name) or name) for name in PROGRAMS}
    programs["python"] = Path(sys.executable).resolve()
    for name, path in programs.items():
        _copy(path, root / "usr/local/bin" / name)
    _copy(programs["sh"], root / "bin/sh")
    for path in set(_libraries(*programs.values(), *library.glob("lib-dynload/*.so"))):
        is_loader = path.name.startswith("ld-")  # which programs name by its full path
        _copy(path, root / (path.relative_to("/") if is_loader else f"usr/lib/{path.name}"))
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)


def _libraries(*programs: Path) -> Iterator[Path]:
    yield from map(Path, re.findall(r"(/\S+) \(0x", run("ldd", *programs)))
    yield from map(Path, re.findall(WHEEL_LIBRARIES, run("ldconfig", "-p"), re.MULTILINE))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def _size(root: Path) -> int:
    return sum(path.lstat().st_size for path in root.rglob("*") if not path.is_dir())


def check(folder: Path) -> None:
    buildah, wheels, scratch = Buildah(folder), folder / "wheels", folder / "tmp"
    download_wheels(wheels)
    base_size = make_base(buildah)
    buildah(
        *("bud", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}"),
        *(f"--volume={wheels}:/wheels:ro", f"--tag={IMAGE}"),
        *(f"--file={PROJECT}/deploy/Dockerfile", PROJECT),
    )
    container = buildah("from", "--pull-never", IMAGE)
    root = Path(buildah("mount", container))
    print(f"The image adds {(_size(root) - base_size) / 2**20:.1f} MiB to its base.")

    scratch.mkdir()
    scratch.chmod(0o1777)
    inside = ("run", "--isolation=chroot", f"--volume={scratch}:/tmp", container, "--")
    if (user := buildah(*inside, "python", "-c", "import os; print(os.getuid())")) != str(USER):
        raise ToolError(f"The image runs as user {user}, not {USER}.")
    entry_point = json.loads(buildah("inspect", container))["OCIv1"]["config"]["Entrypoint"]
    tally = buildah(*inside, *entry_point, "demo", "--seconds", "3").splitlines()[-2:]
    print(f"demo, as user {USER}:", *tally, sep="\n  ")

    # buildah has no read-only root to run on. What the user wrote to this one, the user owns.
    owned = {str(path.relative_to(root)) for path in root.rglob("*") if path.lstat().st_uid == USER}
    if owned != {"data"}:
        raise ToolError(f"The user should own only an empty /data, but owns {sorted(owned)}.")
    print("It left no file outside /tmp.")


if __name__ == "__main__":
    if os.geteuid() or not shutil.which("buildah"):
        sys.exit("Building the image needs buildah on PATH, and root: sudo make test-image")
    try:
        with TemporaryDirectory(prefix="threadpage-bridge-image-") as temporary:
            check(Path(temporary))
    except ToolError as error:
        sys.exit(str(error))

"""The last release's code, from git history, to upgrade from and to measure against."""

import compileall
import io
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from dev.toolchain import TOOLS, ToolError

COMMIT = "fe37c04"


def environment() -> dict[str, str]:
    """The variables with which `python -m bridge` runs the release and not the working tree."""
    folder = _unpacked()
    compileall.compile_dir(folder, quiet=1)  # as pip would
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


def _unpacked() -> Path:
    folder = TOOLS / f"release-{COMMIT}"
    if folder.exists():
        return folder
    archive = subprocess.run(
        ["git", "archive", COMMIT, "bridge"],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        timeout=60,
    )
    if archive.returncode:
        raise ToolError(
            f"git cannot read the released commit {COMMIT}. In a shallow clone, run "
            f"`git fetch --unshallow`.\n{archive.stderr.decode()}"
        )
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        draft = Path(scratch, "draft")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(draft)
        with suppress(OSError):  # another process was quicker
            draft.rename(folder)
    return folder

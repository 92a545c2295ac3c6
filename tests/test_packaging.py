"""The installed command works away from the checkout, on a machine without Java."""

import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=170, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as it would be if it were committed now."""
    folder = tmp_path / "repository"
    for package in "bridge", "dev":
        shutil.copytree(CHECKOUT / package, folder / package)
    for file in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(CHECKOUT / file, folder)
    alone = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    git = (shutil.which("git"), "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in ["init"], ["add", "."], ["commit", "-m", "Everything"]:
        run(*git, *command, cwd=folder, env=alone)
    return folder


def assert_demo_runs_from(source, tmp_path):
    programs = tmp_path / "venv" / "bin"
    venv.create(programs.parent, symlinks=True)
    pins = ("--constraint", CHECKOUT / "requirements-dev.txt")
    run(*PIP, "--python", programs / "python", "install", "--no-compile", *pins, source)
    shutil.rmtree(tmp_path / "repository")

    demo = ("demo", "--seconds", "1", "--rate", "20", "--listen", "127.0.0.1:0")
    bare = {"PATH": str(programs), "HOME": str(tmp_path)}
    output = run(programs / "threadpage-bridge", *demo, cwd=tmp_path, env=bare)

    assert re.fullmatch(r"sent ([1-9]\d*), received \1, lost 0, doubled 0", output.splitlines()[-1])


def test_the_wheel_holds_only_the_gateway_and_runs_the_demo(repository, tmp_path):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")

    with zipfile.ZipFile(wheel) as archive:
        folders = {name.split("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert folders == {"bridge"}
    assert_demo_runs_from(wheel, tmp_path)


@pytest.mark.long
def test_an_install_from_a_git_url_runs_the_demo(repository, tmp_path):
    assert_demo_runs_from(f"git+{repository.as_uri()}", tmp_path)

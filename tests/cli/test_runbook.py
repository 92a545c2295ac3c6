"""The runbook's command lines are ones that the command line accepts."""

import re
import shlex
from pathlib import Path

import click

from bridge.cli import main

RUNBOOK = Path(__file__).parents[2] / "docs/runbook.md"


def test_every_command_line_in_the_runbook_parses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bridge.yaml").touch()
    lines = re.findall(r"^threadpage-bridge (.+)", RUNBOOK.read_text(), re.M)
    assert lines
    for line in lines:
        command, words = main, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        command.make_context(line, words)

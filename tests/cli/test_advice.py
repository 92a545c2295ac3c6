"""Every command that a message names can be pasted: it is whole, and the command line takes it."""

import ast
import re
import shlex
from pathlib import Path

import click

import bridge
from bridge.cli import COMMANDS, main

PROGRAM = "threadpage-bridge"
VERBS = {"status", "move", "forget", "retry", "skip", "resume", "replay", "discard"}


def messages(tree):
    """The texts of a module, less its docstrings, with a made-up value in each placeholder."""
    named = {
        node.targets[0].id: node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }

    def written(node):
        match node:
            case ast.Constant(value=str(text)):
                return re.sub(r"\{\w+\}", "x", text)
            case ast.JoinedStr():
                return "".join(map(written, node.values))
            case ast.FormattedValue(value=ast.Name(id=name)) if PROGRAM in ast.unparse(
                named.get(name, node)
            ):
                return written(named[name])
        source = ast.unparse(node)
        return "endpoint" if "kind" in source else "1h" if "since" in source else "x"

    def texts(node):
        if isinstance(node, ast.Constant | ast.JoinedStr):
            yield written(node)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            for child in ast.iter_child_nodes(node):
                yield from texts(child)

    return texts(tree)


def problem_with(line):
    words = shlex.split(line)
    if words[0] != PROGRAM:
        return f"does not start with {PROGRAM}"
    command, words = main, words[1:]
    while isinstance(command, click.Group) and words:
        command = command.get_command(click.Context(command), words.pop(0))
    if command is None or isinstance(command, click.Group):
        return "names no command"
    try:
        command.make_context(line, words)
    except click.UsageError as error:
        return error.format_message()
    return None


def is_command(quoted):
    first, _, rest = quoted.partition(" ")
    return first in VERBS or (first in (PROGRAM, *COMMANDS) and bool(rest))


def test_every_command_in_a_message_parses():
    root = Path(bridge.__file__).parent
    named = {
        (str(path.relative_to(root)), quoted)
        for path in root.rglob("*.py")
        for text in messages(ast.parse(path.read_text()))
        for quoted in re.findall(r"`([^`]+)`", text)
        if is_command(quoted)
    }
    assert len(named) > 10
    problems = [(*each, problem) for each in sorted(named) if (problem := problem_with(each[1]))]
    assert not problems, "\n".join(map(str, problems))

"""What operators read. Text from elsewhere stays text: it is never markup or a terminal escape."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))
_UNWRAPPED = 10_000  # columns, so that a pipe gets one line a row


def plain(value: object) -> str:
    """One line, with whatever a terminal would act on spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(value))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{max(seconds, 0) / size:.0f}{unit}"


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def print_facts(facts: Mapping[str, object]) -> None:
    for name, value in facts.items():
        click.echo(f"{name:10}{plain(value or '-')}")


def print_body(body: str | None) -> None:
    text = "A viewer is not shown the body." if body is None else body
    click.echo("\n" + "\n".join(map(plain, text.split("\n"))))


def print_request(request: Mapping[str, Any]) -> None:
    click.echo(plain(f"{request['method']} {request['url']}"))
    for name, value in request["headers"].items():
        click.echo(plain(f"{name}: {value}"))
    print_body(request["body"])


def answer_of(attempt: Mapping[str, object]) -> str:
    return " ".join(str(part) for part in (attempt["status"], attempt["answer"]) if part)


def print_table(headings: Sequence[str], rows: Iterable[tuple[Sequence[object], str]]) -> None:
    """Each row comes with its style."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False)
    for cells, style in rows:
        table.add_row(*(Text(plain(cell)) for cell in cells), style=style)
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    console.print(table)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float, float], None]]:
    """Gives a function that takes how much is done, and of how much. Shown on a terminal alone."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)

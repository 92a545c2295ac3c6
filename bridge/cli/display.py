"""What operators read. Text from elsewhere stays text: it is never markup or a terminal escape."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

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


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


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

"""`status`: whatever needs a person comes first, and makes the exit code 1."""

from collections.abc import Iterator

import click

from bridge.cli.client import Json
from bridge.cli.display import plain, print_json, print_table, span
from bridge.cli.remote import Remote, remote_options

ROWS = 40
_HEADINGS = ("Kind", "Name", "State", "Replica", "Backlog", "Dead", "Cursor expires", "Age")
_WHO = {"owner": "The ThreadPage account's owner", "operator": "The operator", None: "Next step"}


@click.command()
@click.option("--all", "everything", is_flag=True, help=f"Show all, not the first {ROWS}.")
@remote_options
def status(remote: Remote, everything: bool) -> None:
    """Show every feed and endpoint, and who must do what. Exits 1 if a person is needed."""
    pages = list(remote.client.pages("/status", limit=1_000))
    whole = pages[-1] | {"tasks": [task for page in pages for task in page["tasks"]]}
    troubles = list(_troubles(whole))
    if remote.as_json:
        print_json(whole)
    else:
        _print(sorted(whole["tasks"], key=_urgency), None if everything else ROWS)
        if readers := whole["readers"]:
            click.echo("\nReaders on this replica:")
            print_table(("Name", "Waiting polls", "Last poll"), ((_reader(r), "") for r in readers))
        click.echo("\n" + "\n".join(troubles or ["Nothing needs a person."]))
    if troubles:
        raise click.exceptions.Exit(1)


def _print(tasks: list[Json], rows: int | None) -> None:
    shown = tasks[:rows]
    print_table(_HEADINGS, ((_cells(task), _style(task)) for task in shown))
    if hidden := len(tasks) - len(shown):
        click.echo(f"... and {hidden:,} more, which --all shows.")
    for task in shown:
        if lines := [*_explanation(task["condition"]), *_progress(task["figures"])]:
            heading = f"{task['kind']} {task['name']}: {task['condition']['state']}"
            click.echo("\n" + "\n  ".join(map(plain, [heading, *lines])))


def _urgency(task: Json) -> tuple[bool, bool]:
    return "who" not in task["condition"], task["condition"]["state"] == "running"


def _style(task: Json) -> str:
    nobody_needed, running = _urgency(task)
    return ("" if running else "yellow") if nobody_needed else "red"


def _cells(task: Json) -> list[str]:
    figures, age = task["figures"], task["age_seconds"]
    counts = (figures.get(name) for name in ("backlog_events", "dead_letters"))
    expiry = figures.get("cursor_expiry_seconds")
    return [
        task["kind"],
        task["name"],
        task["condition"]["state"] + (", replaying" if figures.get("replaying") else ""),
        task["replica"] or "-",
        *("-" if count is None else f"{count:,.0f}" for count in counts),
        "-" if expiry is None else f"in {span(expiry)}" if expiry > 0 else "expired",
        "-" if age is None else span(age),
    ]


def _reader(reader: Json) -> list[str]:
    age = reader["last_poll_age_seconds"]
    return [
        reader["name"],
        f"{reader['waiting_polls']:,}",
        "-" if age is None else f"{span(age)} ago",
    ]


def _explanation(condition: Json) -> Iterator[str]:
    labels = {
        "error": "Last error",
        "advice": _WHO[condition.get("who")],
        "manage_url": "At",
        "diagnostic_id": "Diagnostic ID",
    }
    return (f"{label}: {condition[key]}" for key, label in labels.items() if condition.get(key))


def _progress(figures: Json) -> Iterator[str]:
    if followed := figures.get("followed_requests"):
        yield f"Open agent requests: {followed:,.0f}."
    if "snapshot_notes" in figures:
        notes, threads = figures["snapshot_notes"], figures["snapshot_threads_left"]
        seconds = figures.get("snapshot_left_seconds")
        left = "" if seconds is None else f", about {span(seconds)} left"
        yield f"Snapshot: {notes:,.0f} notes so far, {threads:,.0f} threads to go{left}."


def _troubles(whole: Json) -> Iterator[str]:
    if not whole["store_up"]:
        yield "This replica cannot use its store, so the above may be old. Its log says why."
    if whole["config_refused"]:
        yield "This replica refused its edited file, and runs the last good one. Run `check`."
    if count := whole["needs_person"]:
        yield f"{count:,} {'needs' if count == 1 else 'need'} a person."

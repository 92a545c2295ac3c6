"""`status`: whatever needs a person comes first, and makes the exit code 1."""

from collections import defaultdict
from collections.abc import Iterator

import click

from bridge.cli.client import Client, Json
from bridge.cli.display import counted, print_table, span
from bridge.cli.remote import Remote, account_option, remote_options

ROWS = 40
_HEADINGS = (
    *("Kind", "Name", "State", "Replica"),
    *("Backlog", "Dead", "Filtered", "At once", "Cursor expires", "Age"),
)
_COUNTS = ("backlog_events", "dead_letters", "filtered_events", "concurrency_limit")
_WHO = {
    "owner": "The ThreadPage account's owner",
    "operator": "The operator",
    "customer": "Warning, for the customer",
    None: "Next step",
}


@click.command()
@click.option("--all", "everything", is_flag=True, help=f"Show every row, not the first {ROWS}.")
@account_option
@remote_options
def status(remote: Remote, everything: bool, account: str | None) -> None:
    """Show the feeds and endpoints, and what needs fixing.

    The exit code is 1 if something needs a person. What only a customer can fix is a warning,
    and counts only with --account.
    """
    if everything or remote.as_json:
        answer = _all_pages(remote.client, account)
    else:
        answer = remote.client.get("/status", limit=ROWS, order="urgency", account=account)
    if not remote.print_json(answer):
        _print(remote, answer)
    if answer["needs_person"] or (account and answer["needs_customer"]):
        raise click.exceptions.Exit(1)


def _all_pages(client: Client, account: str | None) -> Json:
    pages = list(client.pages("/status", limit=1_000, account=account))
    return pages[-1] | {"tasks": [task for page in pages for task in page["tasks"]]}


def _print(remote: Remote, answer: Json) -> None:
    tasks = sorted(answer["tasks"], key=_urgency)
    _print_tasks(tasks)
    if (hidden := answer["total"] - len(tasks)) > 0:
        click.echo(f"... and {hidden:,} more, which --all shows.")
    if readers := answer["readers"]:
        click.echo("\nReaders on this replica:")
        print_table(("Name", "Waiting polls", "Last poll"), ((_reader(r), "") for r in readers))
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)  # one cause often stops many
    for each in [*tasks, *answer["faults"]]:
        if lines := [*_explanation(each), *_progress(each.get("figures", {}))]:
            alike[each["kind"], each["condition"]["state"], *lines].append(each["name"])
    for (kind, state, *lines), names in alike.items():
        heading = f"{kind}{'s' * (len(names) > 1)} {', '.join(names)}: {state}"
        click.echo("\n" + "\n  ".join(map(remote.pasteable, [heading, *lines])))
    click.echo("\n" + "\n".join(_summary(answer)))


def _print_tasks(tasks: list[Json]) -> None:
    """A column that says nothing is left out, so that the table fits a terminal."""
    rows = [dict(zip(_HEADINGS, _cells(task), strict=True)) for task in tasks]
    nothing = {"-"}, {"0"}, {"-", "0"}
    headings = [
        heading
        for heading in _HEADINGS
        if heading not in ("Filtered", "At once") or {row[heading] for row in rows} not in nothing
    ]
    cells = ([row[heading] for heading in headings] for row in rows)
    print_table(headings, zip(cells, map(_style, tasks), strict=True))


def _urgency(task: Json) -> tuple[bool, bool, bool]:
    needs = task["needs"]
    return needs is None, needs == "customer", task["condition"]["state"] == "running"


def _style(task: Json) -> str:
    if task["needs"] not in (None, "customer"):
        return "red"
    return "yellow" if task["needs"] or task["condition"]["state"] != "running" else ""


def _cells(task: Json) -> list[str]:
    figures, age = task["figures"], task["age_seconds"]
    expiry = figures.get("cursor_expiry_seconds")
    return [
        task["kind"],
        task["name"],
        task["condition"]["state"] + (", replaying" if figures.get("replaying") else ""),
        task["replica"] or "-",
        *("-" if count is None else f"{count:,.0f}" for count in map(figures.get, _COUNTS)),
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


def _explanation(task_or_fault: Json) -> Iterator[str]:
    condition = task_or_fault["condition"]
    labels = {
        "error": "Last error",
        "advice": _WHO[task_or_fault["needs"]],
        "manage_url": "At",
        "diagnostic_id": "Diagnostic ID",
    }
    for key, label in labels.items():
        if text := condition.get(key):
            lines = text.splitlines() if task_or_fault["kind"] == "account" else [text]
            yield from (f"{label}: {line.strip()}" for line in lines)


def _progress(figures: Json) -> Iterator[str]:
    if followed := figures.get("followed_requests"):
        yield f"Open agent requests: {followed:,.0f}."
    if "snapshot_notes" in figures:
        notes, threads = figures["snapshot_notes"], figures["snapshot_threads_left"]
        seconds = figures.get("snapshot_left_seconds")
        left = "" if seconds is None else f", about {span(seconds)} left"
        yield f"Snapshot: {notes:,.0f} notes so far, {threads:,.0f} threads to go{left}."


def _summary(answer: Json) -> Iterator[str]:
    if answer["all_clear"]:
        yield "Nothing needs a person."
    if count := answer["needs_person"]:
        yield f"{count:,} {'needs' if count == 1 else 'need'} a person."
    if count := answer["needs_customer"]:
        yield f"{counted(count, 'warning')}, which only customers can fix."

"""`dead-letters`. `--all` takes no more than there were at its start, so it always ends."""

import time
from collections.abc import Callable
from typing import Any

import click

from bridge.cli.client import Json
from bridge.cli.display import moment, plain, print_json, print_table, progress
from bridge.cli.remote import Remote, confirm, remote_options, segment, yes_option

BATCH = 1_000
PAUSES_FOR_ROOM = (1, 2, 4)  # seconds, while an endpoint has as much parked as it may
REASON_CHARACTERS = 80

Owner = dict[str, str | None]


def _owner_options(command: Callable[..., None]) -> Callable[..., None]:
    for kind in "feed", "endpoint":
        command = click.option(f"--{kind}", metavar="NAME", help=f"Those of this {kind}.")(command)
    return command


def _choice_options(command: Callable[..., None]) -> Callable[..., None]:
    all_ = click.option("--all", "everything", is_flag=True, help="All of --endpoint or --feed.")
    return click.argument("ids", nargs=-1)(all_(_owner_options(command)))


@click.group("dead-letters")
def dead_letters() -> None:
    """List, show, replay or discard events that were given up."""


@dead_letters.command("list")
@_owner_options
@click.option("--limit", type=click.IntRange(1, 200), default=20, show_default=True)
@click.option("--cursor", help="Go on after an earlier page.")
@remote_options
def list_(remote: Remote, **query: Any) -> None:
    """List dead letters, newest first."""
    page = remote.client.get("/dead-letters", **query)
    if remote.as_json:
        print_json(page)
        return
    if items := page["items"]:
        print_table(("ID", "Time", "Of", "Event", "Reason"), ((_cells(each), "") for each in items))
    more = f" Next page: --cursor {page['next_cursor']}" if page["next_cursor"] else ""
    click.echo(plain(f"{len(items)} of {page['total']:,} dead letters.{more}"))


@dead_letters.command()
@click.argument("id_", metavar="ID")
@remote_options
def show(remote: Remote, id_: str) -> None:
    """Show a dead letter with its attempts and its body."""
    letter = remote.client.get(f"/dead-letters/{segment(id_)}")
    if remote.as_json:
        print_json(letter)
        return
    facts = letter | {"time": moment(letter["time"]), "size": f"{letter['size']:,} bytes"}
    for key in "id", "task", "feed", "event_id", "type", "time", "reason", "size":
        click.echo(f"{key:10}{plain(facts[key] or '-')}")
    for each in letter["attempts"]:
        click.echo(plain(f"attempt   {moment(each['time'])} {_answer(each)}"))
    click.echo("\n" + "\n".join(map(plain, letter["body"].split("\n"))))


@dead_letters.command()
@_choice_options
@click.option("--to", metavar="NAME", help="The new name of their feed or endpoint.")
@remote_options
def replay(
    remote: Remote, ids: tuple[str, ...], everything: bool, to: str | None, **owner: str | None
) -> None:
    """Try dead letters again, by ID or with --endpoint NAME --all."""
    total = _count(remote, ids, everything, owner)
    _work_through(remote, "replay", ids, total, owner | {"to": to})


@dead_letters.command()
@_choice_options
@yes_option
@remote_options
def discard(
    remote: Remote, ids: tuple[str, ...], everything: bool, yes: bool, **owner: str | None
) -> None:
    """Delete dead letters for good, by ID or with --endpoint NAME --all."""
    total = _count(remote, ids, everything, owner)
    if everything and total:
        confirm(f"Delete {total:,} dead letters for good?", yes)
    _work_through(remote, "discard", ids, total, owner)


def _count(remote: Remote, ids: tuple[str, ...], everything: bool, owner: Owner) -> int:
    if bool(ids) == everything or (everything and not any(owner.values())):
        raise click.UsageError("give either IDs, or --all with --endpoint NAME or --feed NAME")
    return len(set(ids)) or int(remote.client.get("/dead-letters", limit=1, **owner)["total"])


def _work_through(remote: Remote, verb: str, ids: tuple[str, ...], total: int, body: Owner) -> None:
    """Oldest first, and those that die again go to the back."""
    waiting, done, pauses = list(dict.fromkeys(ids)), 0, list(PAUSES_FOR_ROOM)
    receipt: Json = {"id": None, "outcome": {"ok": True}}
    with progress(verb.capitalize()) as show_progress:
        while done < total:
            show_progress(done, total)
            batch = {"ids": [waiting[done]]} if ids else {"all": True}
            limit = min(BATCH, total - done)
            receipt = remote.client.command(f"/dead-letters/{verb}", limit=limit, **batch, **body)
            if (outcome := receipt["outcome"]) and outcome["count"]:
                done, pauses = done + outcome["count"], list(PAUSES_FOR_ROOM)
            elif outcome and outcome["ok"] and pauses:
                time.sleep(pauses.pop(0))
            else:
                break
    if outcome := receipt["outcome"]:
        message = f"{verb.capitalize()}ed {done:,} of {total:,}."
        if done < total:
            stuck = "The rest found no room among the parked events, or are gone. See `status`."
            message += f" {stuck if outcome['ok'] else outcome['message']}"
        receipt["outcome"] = {"ok": done >= total, "message": message, "count": done}
    remote.report(receipt)


def _cells(letter: Json) -> list[str]:
    last = [_answer(each) for each in letter["attempts"][-1:]]
    reason = ": ".join([letter["reason"], *last])[:REASON_CHARACTERS]
    return [letter["id"], moment(letter["time"]), letter["task"], letter["event_id"], reason]


def _answer(attempt: Json) -> str:
    return " ".join(str(part) for part in (attempt["status"], attempt["answer"]) if part)

"""`dead-letters`. `--all` takes no more than there were at its start, so it always ends."""

import time
from collections.abc import Callable
from typing import Any

import click

from bridge.cli.client import Json
from bridge.cli.display import (
    answer_of,
    counted,
    moment,
    print_body,
    print_facts,
    print_table,
    progress,
)
from bridge.cli.remote import (
    Remote,
    account_option,
    confirm,
    page_options,
    remote_options,
    segment,
    yes_option,
)

BATCH = 1_000
PAUSES_FOR_ROOM = (1, 2, 4)  # seconds, while an endpoint has as much parked as it may
REASON_CHARACTERS = 80

Owner = dict[str, str | None]
Share = tuple[Owner, int]  # a feed or endpoint, and how many of its dead letters


def _owner_options(command: Callable[..., None]) -> Callable[..., None]:
    for kind in "feed", "endpoint":
        command = click.option(f"--{kind}", metavar="NAME", help=f"Those of this {kind}.")(command)
    return command


def _choice_options(command: Callable[..., None]) -> Callable[..., None]:
    all_ = click.option(
        "--all", "everything", is_flag=True, help="All those of --endpoint, --feed or --account."
    )
    return click.argument("ids", nargs=-1)(all_(_owner_options(account_option(command))))


@click.group("dead-letters")
def dead_letters() -> None:
    """Review events that failed for good, and replay or discard them."""


@dead_letters.command("list")
@_owner_options
@account_option
@page_options
@remote_options
def list_(remote: Remote, **query: Any) -> None:
    """List dead letters, newest first."""
    page = remote.client.get("/dead-letters", **query)
    if remote.print_json(page):
        return
    if items := page["items"]:
        print_table(("ID", "Time", "Of", "Event", "Reason"), ((_cells(each), "") for each in items))
    more = f" Next page: --cursor {page['next_cursor']}" if page["next_cursor"] else ""
    click.echo(f"{len(items)} of {counted(page['total'], 'dead letter')}.{more}")


@dead_letters.command()
@click.argument("id_", metavar="ID")
@remote_options
def show(remote: Remote, id_: str) -> None:
    """Show a dead letter with its attempts and its body."""
    letter = remote.client.get(f"/dead-letters/{segment(id_)}")
    if remote.print_json(letter):
        return
    facts = letter | {"time": moment(letter["time"]), "size": f"{letter['size']:,} bytes"}
    keys = "id", "task", "feed", "event_id", "type", "time", "reason", "size"
    print_facts({key: facts[key] for key in keys})
    for each in letter["attempts"]:
        print_facts({"attempt": f"{moment(each['time'])} {answer_of(each)}"})
    print_body(letter["body"])


@dead_letters.command()
@_choice_options
@click.option(
    "--to", metavar="NAME", help="Replay them to this feed or endpoint, if theirs was renamed."
)
@remote_options
def replay(
    remote: Remote, ids: tuple[str, ...], everything: bool, to: str | None, **owner: str | None
) -> None:
    """Try dead letters again, by ID or with --endpoint NAME --all."""
    if to and owner["account"]:
        raise click.UsageError("--to goes with one --endpoint or --feed, not with --account")
    shares = _count(remote, ids, everything, owner)
    if everything and (total := sum(count for _, count in shares)):
        click.echo(f"Replaying {counted(total, 'dead letter')}.", err=True)
    _work_through(remote, "replay", ids, [(each | {"to": to}, count) for each, count in shares])


@dead_letters.command()
@_choice_options
@yes_option
@remote_options
def discard(
    remote: Remote, ids: tuple[str, ...], everything: bool, yes: bool, **owner: str | None
) -> None:
    """Delete dead letters for good, by ID or with --endpoint NAME --all."""
    shares = _count(remote, ids, everything, owner)
    if everything and (total := sum(count for _, count in shares)):
        confirm(f"Delete {counted(total, 'dead letter')} for good?", yes)
    _work_through(remote, "discard", ids, shares)


def _count(remote: Remote, ids: tuple[str, ...], everything: bool, owner: Owner) -> list[Share]:
    if bool(ids) == everything or (everything and not any(owner.values())):
        raise click.UsageError("give either IDs, or --all with --endpoint, --feed or --account")
    if account := owner.pop("account"):
        if ids or any(owner.values()):
            raise click.UsageError("--account goes with --all alone")
        return [
            ({task["kind"]: task["name"]}, int(count))
            for task in remote.client.get("/status", account=account, limit=1_000)["tasks"]
            if (count := task["figures"].get("dead_letters"))
        ]
    return [(owner, len(set(ids)) or remote.client.get("/dead-letters", limit=1, **owner)["total"])]


def _work_through(remote: Remote, verb: str, ids: tuple[str, ...], shares: list[Share]) -> None:
    """Oldest first, and those that die again go to the back."""
    waiting, done, total = list(dict.fromkeys(ids)), 0, sum(count for _, count in shares)
    receipt: Json = {"id": None, "outcome": {"ok": True}}
    with progress(verb.capitalize()) as show_progress:
        for body, count in shares:
            end, pauses = done + count, list(PAUSES_FOR_ROOM)
            while done < end:
                show_progress(done, total)
                batch = {"ids": [waiting[done]]} if ids else {"all": True}
                path, limit = f"/dead-letters/{verb}", min(BATCH, end - done)
                receipt = remote.client.command(path, limit=limit, **batch, **body)
                if (outcome := receipt["outcome"]) and outcome["count"]:
                    done, pauses = done + outcome["count"], list(PAUSES_FOR_ROOM)
                elif outcome and outcome["ok"] and pauses:
                    time.sleep(pauses.pop(0))
                else:
                    break
            if done < end:
                break
    if outcome := receipt["outcome"]:
        message = f"{verb.capitalize()}ed {done:,} of {total:,}."
        if done < total:
            stuck = (
                "The rest found no room among the events that wait for a retry, or are gone. "
                "See `threadpage-bridge status`."
            )
            message += f" {stuck if outcome['ok'] else outcome['message']}"
        receipt["outcome"] = {"ok": done >= total, "message": message, "count": done}
    remote.report(receipt)


def _cells(letter: Json) -> list[str]:
    answers = [each["answer"] for each in letter["attempts"][-1:]]
    reason = ": ".join(filter(None, dict.fromkeys([letter["reason"], *answers])))[
        :REASON_CHARACTERS
    ]
    return [letter["id"], moment(letter["time"]), letter["task"], letter["event_id"], reason]

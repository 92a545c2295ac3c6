"""The commands that feeds and endpoints have in common."""

import click

from bridge.cli.remote import Remote, confirm, remote_options, segment, yes_option


def add_verbs(group: click.Group, kind: str, resuming: str, forgetting: str) -> None:
    """`forgetting` says what is lost with the state."""

    def add_simple(verb: str, help_: str) -> None:
        @group.command(verb, help=help_)
        @click.argument("name")
        @remote_options
        def send(remote: Remote, name: str) -> None:
            remote.command(f"/{kind}s/{segment(name)}/{verb}")

    add_simple("pause", f"Stop the {kind} until it is resumed. Its events wait.")
    add_simple("resume", resuming)
    add_simple("retry", "Try again now, without waiting for the next retry.")

    @group.command()
    @click.argument("name")
    @click.argument("new_name", required=False)
    @remote_options
    def move(remote: Remote, name: str, new_name: str | None) -> None:
        """Keep the place of NAME under NEW_NAME, after a rename.

        Without NEW_NAME, it follows NAME to the account that the file now has it in.
        """
        remote.command(f"/{kind}s/{segment(name)}/move", to=new_name or name)

    @group.command(help=f"Delete what is stored of the {kind}. {forgetting}")
    @click.argument("name")
    @yes_option
    @remote_options
    def forget(remote: Remote, name: str, yes: bool) -> None:
        confirm(f"Forget {kind} {name}? {forgetting}", yes)
        remote.command(f"/{kind}s/{segment(name)}/forget")

"""The command line. Exit codes: 0 fine, 1 failed while running, 2 bad usage or configuration."""

from importlib import import_module

import click

_SECTIONS = {
    "Getting started": ("demo", "run", "tail", "receive", "simulate"),
    "With a running gateway": (
        *("status", "events", "endpoints", "feeds", "dead-letters", "accounts", "audit"),
    ),
    "Setting up a server": ("check", "kafka", "migrate"),
}
COMMANDS = tuple(name for names in _SECTIONS.values() for name in names)


class _BadConfiguration(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    """Each command is the function of its name in the module of its name, imported on use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"bridge.cli.{name}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, names in _SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(heading):
                formatter.write_dl(
                    (name.ljust(width), command.get_short_help_str(limit=100))
                    for name, command in commands.items()
                    if command
                )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            raise _for_people(error) from None


def _for_people(error: Exception) -> Exception:
    from bridge.concurrency import first_cause
    from bridge.config import ConfigError
    from bridge.store.seam import StoreError

    match cause := first_cause(error):
        case ConfigError():
            return _BadConfiguration(str(cause))
        case StoreError():
            return click.ClickException(str(cause))
        case click.ClickException():
            return cause
    return error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="threadpage-bridge")
def main() -> None:
    """Turn changes to your ThreadPage notes into webhooks or Kafka events.

    On a laptop it needs no Kafka, no public URL and no configuration file:

    \b
      export THREADPAGE_TOKEN=tp_...
      threadpage-bridge run --forward-to 3000

    No token yet? `threadpage-bridge demo` shows it with a simulated ThreadPage.
    """

"""The names of a gateway's own topics, which are the same on every store."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OwnTopics:
    name: str

    @property
    def state(self) -> str:
        """Compacted, with one partition per shard."""
        return f"{self.name}.state"

    @property
    def status(self) -> str:
        """Compacted, with one partition."""
        return f"{self.name}.status"

    @property
    def dead_letters(self) -> str:
        """Compacted, with one partition."""
        return f"{self.name}.dead-letters"

    @property
    def commands(self) -> str:
        """With one partition, and not compacted."""
        return f"{self.name}.commands"

    @property
    def events(self) -> str:
        """For the events of agent requests, and of feeds that name no other."""
        return f"{self.name}.events"

    @property
    def notes(self) -> str:
        """Compacted, with one partition. It exists only where a feed mirrors its notes."""
        return f"{self.name}.notes"

    @property
    def content(self) -> str:
        """Compacted, with one partition: the newest content event of each mirrored note."""
        return f"{self.name}.content"

    @property
    def history(self) -> str:
        """With one partition, and not compacted. The gateway can run without it."""
        return f"{self.name}.history"

    @property
    def always(self) -> tuple[str, ...]:
        return (self.state, self.status, self.dead_letters, self.commands)

    @property
    def reserved(self) -> tuple[str, ...]:
        """No feed may publish to these."""
        return (*self.always, self.notes, self.content, self.history)

    @property
    def compacted(self) -> tuple[str, ...]:
        return (self.state, self.status, self.dead_letters, self.notes, self.content)

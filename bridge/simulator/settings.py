"""All parts share one clock and one source of chance, and read each setting as they use it."""

from dataclasses import dataclass, field
from random import Random

from .clock import Clock
from .limits import Limits


@dataclass(kw_only=True, eq=False)
class Settings:
    limits: Limits | None = field(default_factory=Limits)
    page_size: int = 100
    repeats: float = 0  # the chance that an event is followed by a repeat of a recent one
    settle: float = 0  # seconds before an added or edited note is announced
    padding: int = 143  # characters of filler, which bring an event to about 350 bytes
    retention: float | None = None  # seconds for which a subscription keeps an event
    keep_events: int | None = None  # the most events that a subscription keeps
    real_notes: bool = False  # the notes that emitted events name can be read, and change with them
    seed: int = 0  # decides repeats, faults and traffic, but never an ID

    def __post_init__(self) -> None:
        self.clock = Clock()
        self.random = Random(self.seed)

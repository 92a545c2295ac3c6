"""Waits between tries. They grow to a cap, with jitter so that tasks do not try in step."""

import random
from dataclasses import dataclass


def jittered(seconds: float) -> float:
    """Somewhat less than `seconds`, and never more."""
    return seconds * random.uniform(0.8, 1.0)


@dataclass(frozen=True)
class Backoff:
    first: float
    longest: float

    def after(self, failures: int) -> float:
        """The wait that follows this many failures in a row."""
        return jittered(min(self.longest, self.first * 2.0 ** min(failures - 1, 32)))

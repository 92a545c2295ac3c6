"""Counters that exist once for each feed, endpoint, reader or account."""

from collections.abc import Iterator

from bridge.metrics.text import Labels, heading, label


class Count:
    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value = 0.0

    def inc(self, amount: float = 1) -> None:
        self.value += amount


class Counters:
    """One metric. Its first label names a subject of `kind`; a second one is optional."""

    def __init__(self, name: str, description: str, kind: str, second_label: str = "") -> None:
        self.name = name
        self._description = description
        self._kind = kind
        self._second_label = second_label
        self._counts: dict[str, dict[str, Count]] = {}  # by the second label, then by subject

    def labels(self, subject: str, second: str = "") -> Count:
        return self._counts.setdefault(second, {}).setdefault(subject, Count())

    def drop_unconfigured(self, labels: Labels) -> None:
        for counts in self._counts.values():
            for subject in [name for name in counts if not labels.is_configured(self._kind, name)]:
                del counts[subject]

    def lines(self, labels: Labels) -> Iterator[str]:
        yield heading(self.name, "counter", self._description)
        for second, counts in list(self._counts.items()):
            rest = f",{label(self._second_label, second)}" if self._second_label else ""
            for subject, count in list(counts.items()):
                if labels.is_configured(self._kind, subject):
                    yield f"{self.name}{{{labels.of(self._kind, subject)}{rest}}} {count.value}\n"

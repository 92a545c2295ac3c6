"""Every call is counted, and the latest ones are kept in order of arrival."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

Route = Literal["create", "events", "resume", "threads", "notes", "note"]

NO_ANSWER = 0
_KEPT = 10_000


@dataclass(slots=True, kw_only=True)
class Call:
    time: float
    token: str
    route: Route
    subscription_id: str | None
    query: dict[str, str]
    operation_id: str | None
    user_agent: str
    status: int | None = None  # None while it runs; 0 if it ended without a whole answer


class Calls:
    def __init__(self) -> None:
        self.by_status: Counter[int] = Counter()
        self.by_route: Counter[Route] = Counter()
        self.running = 0
        self.peak_at_once = 0
        self._latest: deque[Call] = deque(maxlen=_KEPT)

    def __iter__(self) -> Iterator[Call]:
        return iter(self._latest)

    def __len__(self) -> int:
        return len(self._latest)

    def to(self, route: Route) -> list[Call]:
        return [call for call in self if call.route == route]

    @contextmanager
    def record(self, call: Call) -> Iterator[None]:
        self._latest.append(call)
        self.by_route[call.route] += 1
        self.running += 1
        self.peak_at_once = max(self.peak_at_once, self.running)
        try:
            yield
        finally:
            self.running -= 1
            call.status = call.status or NO_ANSWER
            self.by_status[call.status] += 1

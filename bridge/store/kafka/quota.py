"""What a writer learns from being throttled by a quota. Plain rules that are handed the time."""

from bridge.store.seam import Throttle

_LASTS_SECONDS = 30.0  # after the last wait has ended
_SMALLEST_BYTES, _LARGEST_BYTES = 2**16, 2**20
_CAUSE = (
    "A Kafka quota is slowing commits down, so events are published late. Raise the "
    "producer_byte_rate of the gateway's user or the cluster's capacity, or set kafka.compression."
)


class Quota:
    def __init__(self) -> None:
        self._throttle: Throttle | None = None
        self._until = 0.0

    def note(self, sent_bytes: int, wait: float, now: float) -> None:
        """A broker asked for this wait. Transactions should now earn about a second's wait each."""
        size = min(max(int(sent_bytes / wait), _SMALLEST_BYTES), _LARGEST_BYTES)
        self._throttle = Throttle(size, _CAUSE)
        self._until = max(self._until, now + wait + _LASTS_SECONDS)

    def throttle(self, now: float) -> Throttle | None:
        return self._throttle if now < self._until else None

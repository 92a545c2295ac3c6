"""The figures of a replay."""

from bridge.delivery.delivery import Delivery
from bridge.delivery.tally import Tally
from bridge.events import Message
from bridge.log.dead_letters import SpentAttempt
from bridge.metrics import EndpointMetrics


def replayed(command, spent=()):
    return Delivery(Message("e", "t", "/feeds/f", None, None, 0.0, replay=command), spent=spent)


def test_batches_of_dead_letters_count_as_one_replay_and_only_failures_as_failing():
    tally = Tally(EndpointMetrics())
    for batch in "ab":
        tally.note_replay(batch, of_letters=True)
        tally.note_dead(replayed(batch))
    figures = tally.figures([replayed("a", (SpentAttempt(0, 500, ""),)), replayed("b")])
    assert [figures[f"replay_{end}"] for end in ("dead", "failing", "waiting")] == [2, 1, 1]
    tally.note_replay("a period")
    assert tally.figures([])["replay_dead"] == 0

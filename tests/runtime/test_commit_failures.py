from bridge.runtime.commit_failures import STOPPED_AT, STOPPED_SECONDS, Suspects
from bridge.store.seam import Fenced, Refused, Unavailable
from bridge.task import TaskId
from tests.harness import ids, until
from tests.kafka_admin import Admin

GOOD, BAD = TaskId("feed", "good"), TaskId("feed", "bad")
BOTH = {GOOD: {"events"}, BAD: {"forbidden"}}


def test_after_a_refusal_tasks_commit_alone_and_only_the_culprit_is_stopped():
    suspects = Suspects()
    suspects.failed(BOTH, Refused("no"), 0)
    assert [suspects.commits_alone(task) for task in BOTH] == [True, True]
    assert [suspects.sentence(task, 0) for task in BOTH] == [None, None]
    suspects.succeeded({GOOD: {"events"}})
    suspects.succeeded({BAD: set()})  # its state alone proves nothing
    assert [suspects.commits_alone(task) for task in BOTH] == [False, True]
    suspects.failed({BAD: {"forbidden"}}, Refused("no"), 1)
    assert [suspects.sentence(task, 1) for task in BOTH] == [None, (1 + STOPPED_SECONDS, "no")]
    assert suspects.sentence(BAD, 2 + STOPPED_SECONDS) is None


def test_passing_failures_stop_a_task_only_when_they_do_not_pass():
    suspects = Suspects()
    for _ in range(STOPPED_AT - 1):
        suspects.failed({BAD: {"t"}}, Unavailable("slow"), 0)
        suspects.failed({BAD: {"t"}}, Fenced("moved"), 0)
    assert suspects.sentence(BAD, 0) is None
    suspects.failed({BAD: {"t"}}, Unavailable("slow"), 0)
    assert suspects.sentence(BAD, 0).reason == "slow"


async def test_a_limit_lowered_while_running_makes_a_dead_letter_and_no_loop(kafka_rig):
    rig = kafka_rig
    async with rig.running() as gateway:
        await Admin(rig).set("events", "max.message.bytes", "20000")
        rig.account.emit_raw(b'{"id": "big", "text": "%b"}' % (b"x" * 50_000))
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent
        await until(lambda: gateway.metric("events_unpublishable_total", feed="notes") == 1)

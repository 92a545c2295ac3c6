from bridge.runtime.commit_failures import STOPPED_AT, STOPPED_SECONDS, CommitFailures
from bridge.store.seam import Fenced, Refused, Unavailable
from bridge.task import TaskId
from tests.harness import ids, until
from tests.kafka_admin import Admin

GOOD, BAD = TaskId("feed", "good"), TaskId("feed", "bad")
BOTH = {GOOD: {"events"}, BAD: {"forbidden"}}


def test_after_a_refusal_tasks_commit_alone_and_only_the_culprit_is_stopped():
    commit_failures = CommitFailures()
    commit_failures.failed(BOTH, Refused("no"), 0)
    assert [commit_failures.commits_alone(task) for task in BOTH] == [True, True]
    assert [commit_failures.quarantine(task, 0) for task in BOTH] == [None, None]
    commit_failures.succeeded({GOOD: {"events"}})
    commit_failures.succeeded({BAD: set()})  # its state alone proves nothing
    assert [commit_failures.commits_alone(task) for task in BOTH] == [False, True]
    commit_failures.failed({BAD: {"forbidden"}}, Refused("no"), 1)
    assert [commit_failures.quarantine(task, 1) for task in BOTH] == [
        None,
        (1 + STOPPED_SECONDS, "no"),
    ]
    assert commit_failures.quarantine(BAD, 2 + STOPPED_SECONDS) is None


def test_passing_failures_stop_a_task_only_when_they_do_not_pass():
    commit_failures = CommitFailures()
    for _ in range(STOPPED_AT - 1):
        commit_failures.failed({BAD: {"t"}}, Unavailable("slow"), 0)
        commit_failures.failed({BAD: {"t"}}, Fenced("moved"), 0)
    assert commit_failures.quarantine(BAD, 0) is None
    commit_failures.failed({BAD: {"t"}}, Unavailable("slow"), 0)
    assert commit_failures.quarantine(BAD, 0).reason == "slow"


async def test_a_limit_lowered_while_running_makes_a_dead_letter_and_no_loop(kafka_rig):
    rig = kafka_rig
    async with rig.running() as gateway:
        await Admin(rig).set("events", "max.message.bytes", "20000")
        rig.account.emit_raw(b'{"id": "big", "text": "%b"}' % (b"x" * 50_000))
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent
        await until(lambda: gateway.metric("events_unpublishable_total", feed="notes") == 1)

"""The status topic: what is written follows what changes, and every replica reads it alike."""

import json
import time

from bridge.commands import TaskId
from bridge.runtime.activity import BUCKET_SECONDS, BUCKETS, Activity
from bridge.runtime.board import Board
from bridge.store.seam import Chunk, Entry, Partition
from tests.harness import until
from tests.operating import TOKEN, Operator


def names_in(records):
    reports = [json.loads(record.value) for record in records if record.value]
    return [task["name"] for report in reports for task in report["tasks"]]


async def test_one_change_among_many_tasks_is_one_record_and_comes_first(rig, receivers):
    endpoints = {f"hook{number:02}": receivers().endpoint() for number in range(30)}
    async with rig.running(admin_token=TOKEN, endpoints=endpoints) as gateway:
        operator = Operator(gateway)

        async def all_run():
            tasks = (await operator.get("/status"))["tasks"]
            return all(task["condition"]["state"] == "running" for task in tasks)

        await until(all_run)
        await operator.post("/endpoints/hook17/pause")
        await operator.in_state("hook17", "paused_by_operator")
        reports = [json.loads(each.value) for each in (await rig.latest("status")).values()]
        written = {task["name"]: each["time"] for each in reports for task in each["tasks"]}
        assert len(written) == 31
        assert min(written.values()) < written["hook17"] - 1

        page = await operator.get("/status", order="urgency", limit=2)
        assert [task["name"] for task in page["tasks"]] == ["hook17", "notes"]
        assert page["counts"]["endpoint"] == {"total": 30, "not_running": 1}
        page = await operator.get("/status", search="OOK2", offset=8)
        assert ([task["name"] for task in page["tasks"]], page["total"]) == (
            ["hook28", "hook29"],
            10,
        )


async def test_a_task_that_left_while_the_gateway_was_down_leaves_the_status_topic(rig, receiver):
    async with rig.running(admin_token=TOKEN, endpoints={"hook": receiver.endpoint()}) as gateway:
        await Operator(gateway).in_state("hook", "running")
    async with rig.running(admin_token=TOKEN) as gateway:

        async def only_the_feed():
            return names_in((await rig.latest("status")).values()) == ["notes"]

        await until(only_the_feed)
        assert (await Operator(gateway).get("/status"))["total"] == 1


def test_the_board_reads_reports_of_many_tasks_as_the_release_before_wrote_them():
    def report(key, *names):
        tasks = [
            {"kind": "feed", "name": name, "condition": {"state": "running"}, "figures": {}}
            for name in names
        ]
        value = json.dumps({"shard": 3, "replica": "old", "time": time.time(), "tasks": tasks})
        return Entry(0, time.time(), key, value.encode(), ())

    board, partition = Board(), Partition("status", 0)
    board.note(Chunk(partition, [report(b"3/0", "a", "b"), report(b"3/1", "c")], 2))
    board.note(Chunk(partition, [report(b"3/feed/a", "a"), report(b"3/0")], 4))
    board.note(Chunk(partition, [Entry(4, 0.0, b"other", b"{", ())], 5))
    assert set(board.fresh(time.time())) == {TaskId("feed", "a"), TaskId("feed", "c")}
    assert not board.fresh(time.time() + 31)


def test_activity_counts_rises_through_a_restart_and_forgets_after_its_span():
    activity, start = Activity(), 1_000 * BUCKET_SECONDS

    def note(bucket, delivered, failed):
        figures = {"delivered_events": delivered, "failed_attempts": failed}
        activity.note(start + bucket * BUCKET_SECONDS, figures)

    def shown(bucket):
        buckets = activity.buckets(start + bucket * BUCKET_SECONDS)
        return [(each.delivered, each.failed) for each in buckets]

    for sample in (0, 500, 9), (0, 507, 9), (0, 510, 11), (2, 4, 0):
        note(*sample)
    assert shown(3)[-5:] == [(0, 0), (10, 2), (0, 0), (4, 0), (0, 0)]
    note(BUCKETS + 1, 5, 0)
    assert [each for each in shown(BUCKETS + 1) if any(each)] == [(4, 0), (1, 0)]
    assert not any(map(any, shown(3 * BUCKETS)))

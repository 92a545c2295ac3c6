"""`demo` as a process, and the consumer that the manual prints, on what the demo published."""

import asyncio
import os
import re
import signal
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import pytest
from click.testing import CliRunner
from standardwebhooks import Webhook

from bridge.cli import main
from bridge.cli.demo_receiver import Receiver
from bridge.cli.demo_tally import Tally
from tests.cli.test_tail import python

EVENT_LINE = re.compile(r"^ *(\d+)  note\.\w+ +(\S+)$", re.MULTILINE)
MANUAL = Path(__file__).parents[2] / "docs" / "consuming.md"


def demo(*options, **process_options):
    return python("-m", "bridge", "demo", "--listen", "127.0.0.1:0", *options, **process_options)


def ids_of_a_clean_run(output):
    sequences, ids = zip(*EVENT_LINE.findall(output), strict=True)
    count = len(set(ids))
    assert list(map(int, sequences)) == list(range(1, count + 1))
    assert output.splitlines()[-1] == f"sent {count}, received {count}, lost 0, doubled 0"
    failed = re.findall(r"webhook +(\S+)  500 failed", output)
    assert sorted(re.findall(r"webhook +(\S+)  204 delivered", output)) == sorted(ids)
    assert len(failed) == count // 5 > 0
    assert output.splitlines()[-2] == (
        f"webhooks delivered {count}, retried {len(failed)}, lost 0, badly signed 0"
    )
    return list(ids)


async def test_ctrl_c_ends_it_with_a_clean_count_and_no_files_left(tmp_path):
    async with demo("--rate", "50", env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        output = ""
        while len(EVENT_LINE.findall(output)) < 5:
            output += (await process.stdout.readuntil()).decode()
        assert list(tmp_path.iterdir())
        process.send_signal(signal.SIGINT)
        rest, errors = await process.communicate()

    assert process.returncode == 0, errors
    assert len(ids_of_a_clean_run(output + rest.decode())) >= 5
    # The folder where all of a user's gateways announce themselves stays, empty.
    assert [each.name for each in tmp_path.rglob("*")] == [f"threadpage-bridge-{os.getuid()}"]


async def test_a_closed_pipe_ends_it_without_a_traceback():
    reading, writing = os.pipe()
    async with demo("--rate", "50", stdout=writing) as process:
        os.close(writing)
        await asyncio.to_thread(os.read, reading, 1)
        os.close(reading)
        _, errors = await process.communicate()

    assert process.returncode == 1
    assert b"BrokenPipeError" not in errors


async def test_the_manuals_consumer_reads_what_the_demo_published_to_kafka(kafka):
    async with demo("--kafka", kafka.bootstrap, "--seconds", "1", "--rate", "200") as process:
        output, errors = await process.communicate()
    assert process.returncode == 0, errors
    ids = ids_of_a_clean_run(output.decode())
    topic = re.search(r"Kafka topic (\S+)\.$", output.decode(), re.MULTILINE)[1]

    (program,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    async with python("-c", program, kafka.bootstrap, topic) as consumer:
        lines = [(await consumer.stdout.readuntil()).decode().split() for _ in ids]

    assert [(source, id_) for source, _, id_ in lines] == [("/feeds/demo", id_) for id_ in ids]


@pytest.mark.parametrize(
    ("received", "accepted", "badly_signed", "complaint"),
    [
        ("ac", "abc", 0, "sent 3, received 2, lost 1, doubled 0"),
        ("abccc", "abc", 0, "sent 3, received 5, lost 0, doubled 2"),
        ("abc", "ab", 0, "webhooks delivered 2, retried 0, lost 1, badly signed 0"),
        ("abc", "abc", 1, "webhooks delivered 3, retried 0, lost 0, badly signed 1"),
    ],
)
def test_damage_is_counted_and_fails_the_demo(
    monkeypatch, received, accepted, badly_signed, complaint
):
    receiver = Receiver()
    receiver.accepted, receiver.badly_signed = set(accepted), badly_signed
    tally = Tally.of("abc", Counter(received), receiver)
    monkeypatch.setattr("bridge.cli.process.run_until_signal", lambda _: tally)
    monkeypatch.setattr("bridge.cli.process.configure_logging", lambda: None)

    result = CliRunner().invoke(main, ["demo"])

    assert result.exit_code == 1
    assert complaint in result.output.splitlines()


async def test_the_receiver_takes_only_what_is_freshly_signed_with_its_secret():
    receiver, now = Receiver(), datetime.now(UTC)

    async def post(secret=receiver.secret, when=now, body="{}"):
        headers = {
            "webhook-id": "a",
            "webhook-timestamp": str(int(when.timestamp())),
            "webhook-signature": Webhook(secret).sign("a", when, "{}"),
        }
        async with aiohttp.request("POST", url, data=body, headers=headers) as response:
            return response.status

    async with receiver.listening() as url:
        assert await post(secret=Receiver().secret) == 401
        assert await post(when=now - timedelta(hours=1)) == 401
        assert await post(body="[]") == 401
        assert await post() == 204
    assert (receiver.accepted, receiver.badly_signed) == ({"a"}, 3)


@pytest.mark.parametrize(("option", "value"), [("--kafka", "tcp://broker"), ("--rate", "0")])
async def test_a_bad_option_is_named(option, value):
    async with demo(option, value) as process:
        _, errors = await process.communicate()

    assert process.returncode == 2
    assert re.search(f"Invalid value for '?{option}", errors.decode())

"""`demo` as a process, and the consumer that the manual prints, on what the demo published."""

import asyncio
import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from bridge.cli import main
from bridge.cli.demo import Tally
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
    assert not list(tmp_path.iterdir())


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


def test_lost_and_doubled_events_are_counted_and_fail_the_demo(monkeypatch):
    tally = Tally.of(["a", "b", "c"], Counter(["a", "c", "c", "c"]))
    monkeypatch.setattr("bridge.cli.process.run_until_signal", lambda _: tally)
    monkeypatch.setattr("bridge.cli.process.configure_logging", lambda: None)

    result = CliRunner().invoke(main, ["demo"])

    assert (result.exit_code, result.output) == (1, "sent 3, received 4, lost 1, doubled 2\n")


@pytest.mark.parametrize(("option", "value"), [("--kafka", "tcp://broker"), ("--rate", "0")])
async def test_a_bad_option_is_named(option, value):
    async with demo(option, value) as process:
        _, errors = await process.communicate()

    assert process.returncode == 2
    assert re.search(f"Invalid value for '?{option}", errors.decode())

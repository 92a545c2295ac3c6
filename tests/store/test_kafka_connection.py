"""A connection's framing, and the requests that the store encodes itself, against aiokafka's."""

import asyncio
from unittest.mock import Mock

import pytest
from aiokafka import errors
from aiokafka.protocol import produce, transaction
from hypothesis import given
from hypothesis import strategies as st

from bridge.store.kafka.connection import Connection
from bridge.store.kafka.transaction_requests import AddPartitions, EndTransaction, Produce

NUMBER = bytes(4)
numbers = st.integers(0, 2**31 - 1)
codes = st.integers(-1, 127)
identities = st.tuples(st.integers(0, 2**63 - 1), st.integers(0, 2**15 - 1))


def by_topic(rows):
    return st.dictionaries(st.text(min_size=1), st.lists(rows, max_size=3), max_size=3)


def flat(topics):
    return [(topic, row) for topic, rows in topics.items() for row in rows]


@given(st.text(), identities, by_topic(numbers), by_topic(st.tuples(numbers, st.binary())))
def test_requests_are_encoded_as_aiokafka_encodes_them(name, identity, topics, batches):
    added = transaction.AddPartitionsToTxnRequest_v0(name, *identity, [*topics.items()])
    sent = produce.ProduceRequest_v7(name, -1, 10_000, [*batches.items()])

    assert AddPartitions(name, identity, topics).encode() == added.encode()
    assert Produce(name, batches).encode() == sent.encode()
    for commit in True, False:
        ended = transaction.EndTxnRequest_v0(name, *identity, commit)
        assert EndTransaction(name, identity, commit).encode() == ended.encode()


@given(numbers, by_topic(st.tuples(numbers, codes, numbers)), st.sampled_from(Produce.versions))
def test_answers_that_aiokafka_encodes_are_decoded(throttle, topics, version):
    rest = (-1, 0) if version >= 5 else (-1,)
    rows = [(topic, [(*row, *rest) for row in some]) for topic, some in topics.items()]
    stored = getattr(produce, f"ProduceResponse_v{version}")(rows, throttle).encode()
    short = {topic: [row[:2] for row in some] for topic, some in topics.items()}
    added = transaction.AddPartitionsToTxnResponse_v0(throttle, [*short.items()]).encode()

    assert Produce("", {}).decode(NUMBER + stored, version) == (throttle, flat(topics))
    assert AddPartitions("", (0, 0), {}).decode(NUMBER + added, 0) == (throttle, flat(short))


async def asking(count):
    connection = Connection("broker:9092")
    connection.connection_made(Mock())
    asked = [asyncio.ensure_future(connection._exchange(0, 0, b"")) for _ in range(count)]
    await asyncio.sleep(0)
    return connection, asked


def framed(answers):
    return b"".join(len(answer).to_bytes(4) + answer for answer in answers)


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=5), st.integers(1, 60))
def test_answers_are_put_together_however_the_network_cuts_them(bodies, piece):
    answers = [number.to_bytes(4) + body for number, body in enumerate(bodies, 1)]

    async def receive():
        connection, asked = await asking(len(answers))
        data = framed(answers)
        for start in range(0, len(data), piece):
            connection.data_received(data[start : start + piece])
        return await asyncio.gather(*asked)

    assert asyncio.run(receive()) == answers


async def test_an_answer_to_another_request_closes_the_connection():
    connection, [asked] = await asking(1)

    connection.data_received(framed([(2).to_bytes(4)]))

    with pytest.raises(errors.KafkaConnectionError, match="does not answer as Kafka does"):
        await asked
    assert not connection.is_open


async def test_a_retired_connection_closes_only_after_its_last_answer():
    connection, [asked] = await asking(1)

    connection.retire()
    assert connection.is_open
    connection.data_received(framed([(1).to_bytes(4)]))

    await asked
    assert not connection.is_open

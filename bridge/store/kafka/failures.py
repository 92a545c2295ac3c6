"""Every call to Kafka has a deadline, and aiokafka's errors become the seam's here."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import errors

from bridge.store.kafka.workarounds import (
    InvalidRecordError,
    ProducerFencedError,
    UnsupportedCompressionError,
)
from bridge.store.seam import Fenced, Refused, StoreError, Unavailable

# Longer than one request may take, and than Kafka needs to replace a dead leader.
DEADLINE_SECONDS = 15.0
RETRY_SECONDS = 0.1

_RIGHTS = "grant the rights that `threadpage-bridge kafka plan` lists"
_SIZE = "raise the topic's max.message.bytes"
_COMPRESSION = "set kafka.compression to one that the cluster takes"
_REMEDIES: dict[type[BaseException], str] = {
    errors.TopicAuthorizationFailedError: _RIGHTS,
    errors.TransactionalIdAuthorizationFailed: _RIGHTS,
    errors.ClusterAuthorizationFailedError: _RIGHTS,
    errors.MessageSizeTooLargeError: _SIZE,
    errors.RecordListTooLargeError: "raise the topic's segment.bytes",
    InvalidRecordError: "check how the broker validates this topic's records",
    UnsupportedCompressionError: _COMPRESSION,
    errors.UnsupportedForMessageFormatError: _COMPRESSION,
    errors.InvalidTimestampError: (
        "check this machine's clock, and the topic's message.timestamp.before.max.ms"
    ),
    errors.InvalidTopicError: "choose another topic name",
    errors.InvalidReplicationFactorError: "lower kafka.replication_factor, or add brokers",
    errors.InvalidPartitionsError: "check kafka.shards and kafka.partitions",
    errors.InvalidConfigurationError: "create the topic yourself",
    errors.PolicyViolationError: "create the topic yourself, within the cluster's policy",
    errors.InvalidTransactionTimeout: "raise the brokers' transaction.max.timeout.ms",
    errors.IncompatibleBrokerVersion: (
        "the gateway needs Kafka 2.8 or newer, or a service with Kafka's transactions"
    ),
}


def check(code: int, detail: str | None = None) -> None:
    """Raise the error that a code in an answer stands for."""
    if code:
        raise errors.for_code(code)(detail or f"error code {code}")


def is_transient(error: BaseException) -> bool:
    """Whether the same request may succeed in a moment, perhaps on another broker."""
    return isinstance(error, OSError) or (isinstance(error, errors.KafkaError) and error.retriable)


def describe(error: BaseException) -> str:
    name, text = type(error).__name__, str(error)
    return text if name in text else f"{name}: {text}".removesuffix(": ")


def translate(error: BaseException, doing: str) -> StoreError:
    if isinstance(error, StoreError):
        return error
    if isinstance(error, errors.InvalidProducerEpoch | ProducerFencedError):
        return Fenced(f"cannot {doing}: another writer took over, or the transaction timed out")
    if remedy := _REMEDIES.get(type(error)):
        return Refused(f"cannot {doing} ({describe(error)}): {remedy}")
    if isinstance(error, TimeoutError):
        return Unavailable(f"cannot {doing}: Kafka did not answer in time")
    return Unavailable(f"cannot {doing} ({describe(error)})")


@asynccontextmanager
async def bounded(doing: str, extra_seconds: float = 0.0) -> AsyncIterator[None]:
    """Ends the block in time, and lets nothing but a `StoreError` out of it."""
    try:
        async with asyncio.timeout(DEADLINE_SECONDS + extra_seconds):
            yield
    except StoreError:
        raise
    except Exception as error:  # aiokafka also raises AssertionError, KeyError and the like
        raise translate(error, doing) from error

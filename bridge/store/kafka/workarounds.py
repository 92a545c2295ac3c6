"""What relies on the internals of aiokafka 0.15.0, each beside the fault that it mends.

Importing this module changes aiokafka for the whole process, in the four statements below.
"""

import asyncio
import logging
from typing import Any

import aiokafka.client
from aiokafka import AIOKafkaProducer, errors
from aiokafka.producer import sender
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import TopicPartition

from bridge.store.seam import Partition, Unavailable

# An open transaction holds back every reader of its partitions, so a dead writer's must end soon.
TRANSACTION_TIMEOUT_MS = 10_000
_RETRY_MS = 50
_CLOSE_SECONDS = 1.0


class InvalidRecordError(errors.BrokerResponseError):
    errno = 87
    message = "INVALID_RECORD"


def metadata_request(topics: list[str] | None) -> MetadataRequest:
    """aiokafka's own lets the broker create the topics, and reads "none" as "all of them"."""
    return MetadataRequest(topics or [], allow_auto_topic_creation=False)


aiokafka.client.MetadataRequest = metadata_request  # type: ignore[attr-defined,assignment]
# Unknown to aiokafka, this final refusal would read as an error that may pass.
errors.kafka_errors[InvalidRecordError.errno] = InvalidRecordError
# A transaction that closely follows another is told to wait, and would sleep for 20 ms.
sender.BACKOFF_OVERRIDE = 0.001
# It logs an error on every retry, and passwords and records at debug level. Causes are raised.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class _Transactions(TransactionManager):
    def increment_sequence_number(self, tp: TopicPartition, increment: int) -> None:
        """After 2**31 - 1 the broker expects 0, where aiokafka turns negative."""
        self._sequence_numbers[tp] = (self._sequence_numbers[tp] + increment) % 2**31

    def error_transaction(self, exc: Exception) -> None:
        """Denied one topic, aiokafka would send the batches anyway, outside the transaction."""
        raise exc


class _Sender(sender.Sender):
    """Keeps track of its requests, which aiokafka waits for without end when it closes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.requests: set[asyncio.Task[Any]] = set()
        self.closed = False

    def _track(self, request: asyncio.Task[Any] | None) -> None:
        if request:
            self.requests.add(request)
            request.add_done_callback(self._forget)

    def _forget(self, request: asyncio.Task[Any]) -> None:
        self.requests.discard(request)
        _silence(request)

    def _maybe_do_transactional_request(self) -> Any:
        request = super()._maybe_do_transactional_request()
        self._track(request)
        return request

    async def _send_produce_req(self, node_id: int, batches: Any) -> None:
        if not self.closed:  # a task that had not started yet escaped the cancellation
            self._track(asyncio.current_task())
            await super()._send_produce_req(node_id, batches)

    async def _do_txn_commit(self, commit_result: Any) -> None:
        """EndTxn is sent once: a copy that arrives late could commit half of the next one."""
        await super()._do_txn_commit(commit_result)
        if self._txn_manager.needs_transaction_commit() is not None:
            raise Unavailable("Kafka did not confirm a commit, which may or may not have happened")


class Producer(AIOKafkaProducer):
    """A transactional producer that is never aborted or stopped, only discarded."""

    def __init__(self, transactional_id: str, **options: Any) -> None:
        super().__init__(transactional_id=transactional_id, retry_backoff_ms=_RETRY_MS, **options)
        self._txn_manager = _Transactions(transactional_id, TRANSACTION_TIMEOUT_MS)
        self._message_accumulator._txn_manager = self._txn_manager
        self._sender: _Sender = _Sender(
            self.client,
            acks=-1,
            txn_manager=self._txn_manager,
            message_accumulator=self._message_accumulator,
            retry_backoff_ms=_RETRY_MS,
            request_timeout_ms=self._request_timeout_ms,
        )

    async def locate(self, partition: Partition) -> None:
        """`send_batch` fails an assertion on a partition that is newer than its metadata."""
        while self.client.cluster.leader_for_partition(TopicPartition(*partition)) is None:
            self.client.add_topic(partition.topic)
            await self.client.force_metadata_update()
            if partition.topic in self.client.cluster.unauthorized_topics:
                raise errors.TopicAuthorizationFailedError(partition.topic)
            if self.client.cluster.leader_for_partition(TopicPartition(*partition)) is None:
                await asyncio.sleep(_RETRY_MS / 1000)

    def cause_of(self, error: BaseException) -> BaseException:
        """What stopped the sender reaches callers as "Unexpected error during batch delivery"."""
        task = self._sender.sender_task
        if task and task.done() and not task.cancelled():
            error = task.exception() or error
        return (error.__cause__ or error) if type(error) is errors.KafkaError else error

    async def discard(self) -> None:
        """`stop()` waits for a broker that may be gone. This sends nothing more, at once."""
        self._closed = self._sender.closed = True
        loops = (self._sender.sender_task, self.client._sync_task)
        tasks = [*filter(None, loops), *self._sender.requests]
        for task in tasks:
            task.cancel()
            task.add_done_callback(_silence)
        for connection in self.client._conns.values():
            if connection._writer:
                connection._writer.transport.abort()  # closing would flush what is buffered
            connection.close()
        if tasks:
            await asyncio.wait(tasks, timeout=_CLOSE_SECONDS)
        if self._txn_manager and (outcome := self._txn_manager.wait_for_transaction_end()):
            _silence(outcome)
        for queue in self._message_accumulator._batches.values():
            for unsent in queue:
                _silence(unsent.future)
                _silence(unsent._drain_waiter)


def _silence(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging an error that was reported by another way."""
    if future.done() and not future.cancelled():
        future.exception()

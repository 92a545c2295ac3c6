"""Erasing an account, and what remains of it where single records cannot be deleted."""

import math
import time
from collections.abc import Collection

import msgspec

from bridge.runtime.operations import Receipt
from bridge.web.admin.route import AdminRequest, Ask, Route


class Remainder(msgspec.Struct, frozen=True):
    what: str
    topic: str | None  # None for what is not in the store
    until: float | None  # None if no setting limits it


class EraseReceipt(Receipt, frozen=True):
    remains: list[Remainder]


async def erase(request: AdminRequest, ask: Ask) -> EraseReceipt:
    receipt, topics = await request.operations.erase(request.path["name"])
    return EraseReceipt(receipt.id, receipt.outcome, await _remains(request, topics))


async def _remains(request: AdminRequest, feed_topics: Collection[str]) -> list[Remainder]:
    config, store, own = request.gateway.config, request.services.store, request.services.topics
    kept = dict.fromkeys((own.content, own.notes), "The IDs in the records of its notes' removal")
    if config.kafka:
        kept = {
            **dict.fromkeys(sorted({own.events, *feed_topics}), "Its events"),
            own.history: "The history of its deliveries",
            own.content: "Its notes' text, until compaction",
            own.notes: "Its notes' text, until compaction",
            own.dead_letters: "Its dead letters, until compaction",
            own.state: "Its state and events that waited for a retry, until compaction",
            own.status: "Its last status, until compaction",
        }
    kept[own.commands] = "Its name in the audit record"
    remains, now = [], time.time()
    for topic, what in kept.items():
        if await store.log.extents(topic):
            retention = (await store.topic(topic)).retention
            remains.append(
                Remainder(what, topic, now + retention if retention < math.inf else None)
            )
    return [*remains, Remainder("Its subscriptions, which ThreadPage holds", None, None)]


ROUTES = [Route("POST", "/accounts/{name}/erase", "Delete what is stored of an account", erase)]

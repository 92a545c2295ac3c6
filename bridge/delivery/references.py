"""A content event is sent with its note's newest text. A parked one is only a reference."""

import time

from bridge.delivery.kind import Answer, Sender
from bridge.events import CONTENT_PREFIX, Message
from bridge.filters import Filter
from bridge.log.content import ContentIndex
from bridge.store.seam import StoreError

_REMEMBERED_NOTES = 10_000

_Note = tuple[str | None, str | None]  # its account and its ID


class ResolvingSender:
    def __init__(self, sender: Sender, contents: ContentIndex, filter_: Filter) -> None:
        self._filter = filter_
        self._sender = sender
        self._contents = contents
        self._fetched_at: dict[_Note, float] = {}  # the oldest first
        self._forgotten_at = 0.0

    async def send(self, message: Message) -> Answer:
        if message.type.startswith(CONTENT_PREFIX):
            began, note = time.time(), (message.account, message.subject)
            try:
                await self._contents.wait_until_loaded()
                if self._is_outdated(message, note):
                    message = await self._contents.current(message)
                    self._remember(note, began)
            except StoreError as error:
                advice = "Check the store: the note's text cannot be read from it."
                return Answer("unavailable", text=str(error), advice=advice)
            if not self._filter.may_see(message):
                return Answer("delivered", text="not sent: its note has gone", was_sent=False)
        return await self._sender.send(message)

    def _is_outdated(self, message: Message, note: _Note) -> bool:
        """It has no text, or a newer one is in the log or has been sent."""
        fetched_at = self._fetched_at.get(note, self._forgotten_at)
        return not message.body or message.time <= fetched_at or self._contents.is_replaced(message)

    def _remember(self, note: _Note, began: float) -> None:
        self._fetched_at.pop(note, None)
        self._fetched_at[note] = began
        if len(self._fetched_at) > _REMEMBERED_NOTES:
            self._forgotten_at = self._fetched_at.pop(next(iter(self._fetched_at)))

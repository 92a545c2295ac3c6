"""A parked content event is only a reference. Its note's text is fetched when it is sent."""

import time

from bridge.delivery.kind import Answer, Sender
from bridge.events import CONTENT_PREFIX, Message
from bridge.log.content import ContentIndex
from bridge.store.seam import StoreError

_REMEMBERED_NOTES = 10_000


class ResolvingSender:
    def __init__(self, sender: Sender, contents: ContentIndex) -> None:
        self._sender = sender
        self._contents = contents
        self._fetched_at: dict[str | None, float] = {}  # by note, the oldest first
        self._forgotten_at = 0.0

    async def send(self, message: Message) -> Answer:
        if message.type.startswith(CONTENT_PREFIX) and self._needs_fetching(message):
            began = time.time()
            try:
                message = await self._contents.current(message)
            except StoreError as error:
                advice = "Check the store: the note's text cannot be read from it."
                return Answer("unavailable", text=str(error), advice=advice)
            self._remember(message.subject, began)
        return await self._sender.send(message)

    def _needs_fetching(self, message: Message) -> bool:
        """Also if a newer text has been sent, which this one must not replace."""
        fetched_at = self._fetched_at.get(message.subject, self._forgotten_at)
        return not message.body or message.time <= fetched_at

    def _remember(self, note_id: str | None, began: float) -> None:
        self._fetched_at.pop(note_id, None)
        self._fetched_at[note_id] = began
        if len(self._fetched_at) > _REMEMBERED_NOTES:
            self._forgotten_at = self._fetched_at.pop(next(iter(self._fetched_at)))

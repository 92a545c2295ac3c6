"""Dead letters: events that could not go on, kept whole until someone decides about them."""

from bridge.log.dead_letters.index import Kept, LetterIndex
from bridge.log.dead_letters.records import Letter, SpentAttempt, split, to_records

__all__ = ["Kept", "Letter", "LetterIndex", "SpentAttempt", "split", "to_records"]

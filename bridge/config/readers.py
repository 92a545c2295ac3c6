"""The settings of a reader: a program that polls the gateway as it would poll ThreadPage."""

from typing import Literal

from bridge.config.selection import Selection
from bridge.config.values import AdminToken, Count


class ReaderSettings(Selection):
    token: AdminToken
    start: Literal["now", "earliest"] = "now"
    polls_at_once: Count = 1_000

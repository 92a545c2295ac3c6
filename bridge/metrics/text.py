"""Prometheus' text format, for the series that every feed, endpoint and reader has.

prometheus-client makes an object with a lock for each series, and another for each sample at each
scrape. With 5,000 endpoints that is hundreds of MiB, so these series are plain numbers instead.
"""

from collections.abc import Mapping
from typing import Literal


def heading(name: str, kind: Literal["counter", "gauge", "histogram"], description: str) -> str:
    return f"# HELP {name} {description}\n# TYPE {name} {kind}\n"


def label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'


class Labels:
    """Writes the labels of a series, and adds the account that its subject belongs to."""

    def __init__(self) -> None:
        self.accounts: Mapping[str, Mapping[str, str | None]] = {}
        """By kind (`feed`, `endpoint`, `reader`, `account`), then by name."""

    def is_configured(self, kind: str, name: str) -> bool:
        return kind not in self.accounts or name in self.accounts[kind]

    def of(self, kind: str, name: str) -> str:
        return label(kind, name) + self.account_of(kind, name)

    def account_of(self, kind: str, name: str) -> str:
        """Empty, or a further label with its comma."""
        account = self.accounts.get(kind, {}).get(name)
        return f",{label('account', account)}" if account else ""

"""A customer: an account with its own file in `accounts_dir`, and its own endpoints and readers."""

from collections.abc import Mapping
from dataclasses import dataclass

from bridge.config.accounts import Account, Feed
from bridge.config.endpoints import EndpointSettings
from bridge.config.readers import ReaderSettings


@dataclass(frozen=True)
class Customer:
    """What one file configures, under the names that are used outside that file."""

    account: Account
    feeds: Mapping[str, Feed]
    endpoints: Mapping[str, EndpointSettings]
    readers: Mapping[str, ReaderSettings]


def qualified(account: str, name: str) -> str:
    """The name of a customer's feed, endpoint or reader outside the customer's file."""
    return f"{account}:{name}"

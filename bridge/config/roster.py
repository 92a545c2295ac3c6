"""Decides which version of each customer runs, given what their files hold. It reads nothing.

A token belongs to one account: the one in the main file, else the one that runs with it or has
stored it. A file that repeats such a token is refused, and so are all that bring the same new one.

An account's name stands for its stored events. A file with both a new token and a new destination
may be someone else's, so it is refused until the old events are erased. Either change alone passes.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from bridge.config.customers import Customer, Terms, token_fingerprint
from bridge.config.folder import Change
from bridge.config.models import Config

_RESERVED = "mirror"  # `mirror:acme` is the mirror of the account acme


class Trace(NamedTuple):
    """What the store holds of one account, as fingerprints."""

    tokens: frozenset[str]  # a new token replaces the old one only once it has read the feed
    destinations: frozenset[str] = frozenset()
    has_read: bool = True  # so it may have events


Traces = Mapping[str, Trace]


class Roster:
    def __init__(self) -> None:
        self.running: dict[str, Customer] = {}
        self._waiting: dict[str, Customer] = {}  # valid in themselves, and not admitted
        self._broken: dict[str, str] = {}
        self._conflicts: dict[str, str] = {}
        self._stored: dict[str, set[str]] = {}  # by token, the accounts that have stored it
        self._traces: dict[str, Trace] = {}  # of the accounts that may have events

    @property
    def refused(self) -> dict[str, str]:
        return self._conflicts | self._broken

    @property
    def has_conflicts(self) -> bool:
        return bool(self._conflicts)

    def offer(self, account: str, change: Change) -> None:
        self._waiting.pop(account, None)
        self._broken.pop(account, None)
        match change:
            case Customer():
                self._waiting[account] = change
            case str():
                self._broken[account] = change
            case None:
                self.running.pop(account, None)

    def set_terms(self, terms: Terms) -> None:
        for customers in self.running, self._waiting:
            customers |= {name: customer.under(terms) for name, customer in customers.items()}

    def set_stored(self, stored: Traces) -> None:
        self._stored = {}
        for account, trace in stored.items():
            for token in trace.tokens:
                self._stored.setdefault(token, set()).add(account)
        self._traces = {account: trace for account, trace in stored.items() if trace.has_read}

    def start_over(self, stored: Traces) -> None:
        """Before anything has run: decide again for everyone, now that the store is known."""
        self._waiting, self.running = self.running | self._waiting, {}
        self.set_stored(stored)

    def admit(self, main: Config) -> None:
        """`main` has no customers."""
        self._conflicts = {}
        main_tokens = frozenset(map(token_fingerprint, main.tokens()))
        for name, customer in list(self.running.items()):
            if _clash_with(main, main_tokens, customer):
                self._waiting.setdefault(name, self.running.pop(name))
        while self._waiting and self._admit_some(main, main_tokens):
            pass  # one that has changed its token may have freed it for another
        for name, customer in self.running.items():  # it may be storing events from now on
            trace = self._traces.get(name)
            if trace is None or not trace.tokens.isdisjoint(customer.tokens):
                self._traces[name] = Trace(customer.tokens, customer.destinations)

    def _admit_some(self, main: Config, main_tokens: frozenset[str]) -> bool:
        holders = {token: name for name, each in self.running.items() for token in _all(each)}
        self._conflicts = {}
        candidates: list[Customer] = []
        wanted_by: dict[str, list[str]] = defaultdict(list)
        for name, customer in self._waiting.items():
            if clash := (
                _clash_with(main, main_tokens, customer)
                or self._taken(customer, holders)
                or self._may_be_someone_else(customer)
            ):
                self._conflicts[name] = clash
                continue
            candidates.append(customer)
            for token in _all(customer):
                wanted_by[token].append(name)
        before = len(self._waiting)
        for customer in candidates:
            rivals = {
                token: next(other for other in wanted_by[token] if other != customer.name)
                for token in _all(customer)
                if len(wanted_by[token]) > 1
            }
            self._admit_one(customer, rivals)
        return len(self._waiting) < before

    def _taken(self, customer: Customer, holders: Mapping[str, str]) -> str | None:
        for token in sorted(_all(customer)):
            if (holder := holders.get(token)) and holder != customer.name:
                return _repeats(customer, f"account {holder}")
            accounts = self._stored.get(token)
            if accounts and not holder and customer.name not in accounts:
                holder = min(accounts)
                return (
                    f"{_repeats(customer, f'account {holder}')}. If {holder} has left, free the "
                    f"token with `threadpage-bridge accounts erase {holder}`"
                )
        return None

    def _may_be_someone_else(self, customer: Customer) -> str | None:
        name, trace = customer.name, self._traces.get(customer.name)
        if trace is None or not trace.tokens.isdisjoint(customer.tokens):
            return None
        running = self.running.get(name)
        if customer.destinations <= trace.destinations.union(
            running.destinations if running else ()
        ):
            return None
        return (
            f"{name}.yaml: has another token than the account's stored events came from, and a "
            "URL or reader that may be new, so it may be another person's. For a new customer, "
            f"remove the file, run `threadpage-bridge accounts erase {name}`, and put it back. For "
            "the same customer, leave out the new URLs and the readers until the feeds run with "
            "the new token"
        )

    def _admit_one(self, customer: Customer, rivals: Mapping[str, str]) -> None:
        """`rivals` has, for each of its tokens that others bring too, one of them."""
        name = customer.name
        if not rivals:
            self._run(self._waiting.pop(name))
            return
        self._conflicts[name] = _repeats(customer, f"account {min(rivals.values())}")
        # The store cannot say whose a reader's token is, so neither of the two readers is served.
        # The rest of each account runs, or one file could stop another.
        if name not in self.running and customer.tokens.isdisjoint(rivals):
            tokens = customer.reader_tokens
            readers = {n: each for n, each in customer.readers.items() if tokens[n] not in rivals}
            self._run(replace(customer, readers=readers))

    def _run(self, customer: Customer) -> None:
        self.running[customer.name] = customer
        for token in customer.tokens:  # its feeds are about to store them
            self._stored.setdefault(token, set()).add(customer.name)


def _all(customer: Customer) -> frozenset[str]:
    return customer.tokens.union(customer.reader_tokens.values())


def _clash_with(main: Config, main_tokens: frozenset[str], customer: Customer) -> str | None:
    name = customer.name
    if name == _RESERVED:
        return f"{name}.yaml: the gateway uses this name itself; rename the file"
    if name in main.accounts or name in main.feeds:
        return f"{name}.yaml: the main file has an account or feed of this name; rename one of them"
    return None if main_tokens.isdisjoint(_all(customer)) else _repeats(customer, "the main file")


def _repeats(customer: Customer, holder: str) -> str:
    return f"{customer.name}.yaml: repeats a token of {holder}; give each account its own"

"""Which events someone is given. A `filter` that validates can fail only on an event's data."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import AfterValidator

from bridge.config.section import Derived, Section
from bridge.config.values import FeedNames, TypePatterns
from bridge.events import CONTENT_PREFIX, REQUEST_PREFIX
from bridge.topics import OwnTopics

_LONGEST_FILTER = 4_096
_FUNCTIONS: dict[str, Any] = vars(Functions)["FUNCTION_TABLE"]


def _expression(value: str) -> str:
    if not 0 < len(value) <= _LONGEST_FILTER:
        raise ValueError(f"write a JMESPath expression of 1 to {_LONGEST_FILTER:,} characters")
    try:
        nodes = list(expression_nodes(jmespath.compile(value).parsed))
    except RecursionError:
        raise ValueError("is nested too deeply; simplify it") from None
    except (JMESPathError, ValueError) as error:
        position = getattr(error, "lexer_position", getattr(error, "lex_position", 0))
        raise ValueError(
            f"is not valid JMESPath near character {position + 1}; "
            "write 'text' in single quotes and a number in backticks, as in data.size > `3`"
        ) from None
    # The library would find these out only when an event reaches them.
    for node in nodes:
        if node["type"] == "function_expression":
            _check_call(node["value"], len(node["children"]))
        elif node["type"] == "slice" and node["children"][2] == 0:
            raise ValueError("has a slice with a step of 0; write another step")
    return value


def expression_nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from expression_nodes(child)


def _check_call(name: str, given: int) -> None:
    if name not in _FUNCTIONS:
        nearest = get_close_matches(str(name), _FUNCTIONS, n=1)
        fix = f"did you mean {nearest[0]}()?" if nearest else f"it has {', '.join(_FUNCTIONS)}"
        raise ValueError(f"calls a function that JMESPath lacks; {fix}")
    parameters = _FUNCTIONS[name]["signature"]
    needed, variadic = len(parameters), parameters[-1].get("variadic")
    if given < needed or (given > needed and not variadic):
        raise ValueError(
            f"give {name}() {'at least ' if variadic else ''}{needed} "
            f"argument{'s' * (needed != 1)}, not {given}"
        )


class Selection(Section):
    """An event must pass all three. One that is left out passes everything."""

    takes_own_events: ClassVar[bool] = True

    feeds: FeedNames | None = None
    event_types: TypePatterns | None = None
    filter: Annotated[str, AfterValidator(_expression)] | None = None
    customer: Annotated[str | None, Derived] = None
    """The account in `accounts_dir` whose file defines it. It takes no other account's events."""

    def further_topics(self, own: OwnTopics) -> set[str]:
        """Those that it reads beside its feeds' topics."""
        requests = {own.events} if self.request_types else set()
        return requests | ({own.content} if self.content_types else set())

    @property
    def request_types(self) -> list[str]:
        """The patterns that name the events of agent requests."""
        return [each for each in self.event_types or () if each.startswith(REQUEST_PREFIX)]

    @property
    def content_types(self) -> list[str]:
        """The patterns that name the events which hold a note's text."""
        return [each for each in self.event_types or () if each.startswith(CONTENT_PREFIX)]

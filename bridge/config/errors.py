"""How a configuration is refused: every problem at once, with place and fix, and no secret."""

from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bridge.config.section import Fault, Key
from bridge.config.values import NAME, SECRET_PREFIX, TOKEN_PREFIX

HIDDEN = "(not shown)"

# By pydantic's type of error; the fields are those of its context.
_REMEDIES = {
    "value_error": "{error}",
    "missing": "is missing; add it",
    "too_short": "is empty; add at least one entry",
    "string_too_short": "is empty; give it a value",
    "int_parsing": "write a whole number in digits alone, such as 100",
    "float_parsing": "write a number in digits alone, such as 50 or 0.5",
    "finite_number": "write a number in digits alone, such as 50 or 0.5",
    "too_long": "has too many entries; keep at most {max_length}",
    "model_type": "write a section here: lines of 'key: value'",
    "bool_parsing": "write true or false",
    "greater_than_equal": "write a number of at least {ge}",
    "less_than_equal": "write a number of at most {le}",
    "literal_error": "write {expected}",
}


class ConfigError(Exception):
    """Its text is all that the user needs: one line for each problem.

    Raise it outside any `except` block: a parser's exception holds the text that it was given.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def faults_of(error: ValidationError) -> Iterator[Fault]:
    for details in error.errors(include_input=False, include_url=False):
        yield tuple(part for part in details["loc"] if part != "[key]"), _remedy(details)


def _remedy(details: ErrorDetails) -> str:
    remedy = _REMEDIES.get(details["type"])
    return remedy.format_map(details.get("ctx", {})) if remedy else details["msg"]


def shown(name: str, also: str = "") -> str:
    """A name that the user chose, unless it may be a secret in the wrong place.

    `also` has the characters that this kind of name may hold and others may not.
    """
    is_name = NAME.fullmatch(name.translate(dict.fromkeys(map(ord, also), "_")))
    return name if is_name and not name.startswith((TOKEN_PREFIX, SECRET_PREFIX)) else HIDDEN


def dotted(key: Key) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{shown(part)}" for part in key)
    return "".join(parts).removeprefix(".")

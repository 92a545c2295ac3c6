"""The kinds of single value. A refusal says what to write, and never repeats what was written.

Any value may be a secret that was pasted into the wrong place.
"""

import ipaddress
import re
from collections.abc import Callable
from typing import Annotated, NamedTuple
from urllib.parse import SplitResult, urlsplit
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr

SECRET_PREFIX = "whsec_"
DAY = 86_400.0
NAME = re.compile(r"(?!\.+$)[A-Za-z0-9._-]{1,100}")
TOKEN_PREFIX = "tp_"
SHORTEST_ADMIN_TOKEN = 16

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3_600.0, "d": DAY, None: 1.0}
_LONGEST_DAYS = 36_500
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d)?")
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]+)):([0-9]{1,5})")
_VISIBLE_ASCII = re.compile(r"[!-~]+")

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def travels_in_clear(url: str) -> bool:
    """Whether what is sent to the URL leaves this machine unencrypted."""
    parts = urlsplit(url)
    return parts.scheme == "http" and not is_loopback(parts.hostname or "")


def parse_address(value: object) -> Address:
    match = _ADDRESS.fullmatch(str(value))
    if not match or int(match[3]) > 65_535:
        raise ValueError(
            "write HOST:PORT with no scheme and a port up to 65535, "
            "such as 127.0.0.1:8080 or [::1]:8080"
        )
    return Address(match[1] or match[2], int(match[3]))


def _broker(value: str) -> str:
    match = _ADDRESS.fullmatch(value)
    if not match or not 0 < int(match[3]) <= 65_535:
        raise ValueError("write each broker as HOST:PORT with no scheme, such as localhost:9092")
    return value


def parse_duration(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(value)
    elif match := _DURATION.fullmatch(str(value)):
        seconds = float(match[1]) * _SECONDS[match[2]]
    else:
        raise ValueError("write a duration such as 250ms, 5s, 2m, 10h, 7d or a number of seconds")
    if not 0 < seconds <= _LONGEST_DAYS * DAY:
        raise ValueError(f"write a duration above zero and at most {_LONGEST_DAYS}d")
    return seconds


def _duration_or_off(value: object) -> float | None:
    if value is False or str(value).lower() in ("off", "false"):
        return None
    try:
        return parse_duration(value)
    except ValueError as error:
        raise ValueError(f"{error}, or off") from None


def _network(value: object) -> Network:
    try:
        return ipaddress.ip_network(str(value))
    except ValueError:
        raise ValueError(
            "write a network such as 10.8.0.0/16, with no bits set past its prefix, or one address"
        ) from None


def _uuid(value: object) -> str:
    try:
        return str(UUID(str(value)))
    except ValueError:
        raise ValueError(
            "write the subscription's ID, a UUID such as 5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d, "
            "or leave it out to have one created"
        ) from None


def _split_url(value: str) -> SplitResult | None:
    try:
        parts = urlsplit(value)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable and _VISIBLE_ASCII.fullmatch(value) else None


def _url(value: str) -> str:
    parts = _split_url(value)
    if parts is None:
        raise ValueError("write a whole URL in ASCII, starting with https:// (or http://)")
    if "@" in value:
        raise ValueError("remove the credentials from the URL: secrets have keys of their own")
    return value


def _secret_url(value: SecretStr) -> SecretStr:
    """Its path and query may hold anything, an @ too."""
    url = value.get_secret_value()
    parts = _split_url(url)
    _url(f"{parts.scheme}://{parts.netloc}" if parts else url)
    if "#" in url:
        raise ValueError("remove the part from # on, which is never sent, or write the # as %23")
    return value


def _api_url(value: str) -> str:
    if "?" in value or "#" in value:
        raise ValueError("remove the part from ? or # on: routes are appended to this URL")
    parts = urlsplit(value)
    if parts.scheme == "http" and (parts.hostname or "").rstrip(".") == "thread.page":
        raise ValueError("write https://, or the token would cross the internet unencrypted")
    return value.rstrip("/")


def _secret(value: SecretStr) -> SecretStr:
    if not value.get_secret_value():
        raise ValueError("is empty; give the secret or remove the key")
    return value


def _token(value: SecretStr) -> SecretStr:
    token = value.get_secret_value()
    if token.startswith("$"):
        raise ValueError("looks like a variable; in a file, write it with braces, as ${NAME}")
    if not _VISIBLE_ASCII.fullmatch(token) or token[0] in "\"'":
        raise ValueError(
            "cannot go in an HTTP header; give the token alone, with no 'Bearer', "
            "quotes, spaces, line breaks or characters outside ASCII"
        )
    return value


def _admin_token(value: SecretStr) -> SecretStr:
    if len(value.get_secret_value()) < SHORTEST_ADMIN_TOKEN:
        raise ValueError(
            f"is short enough to guess; give at least {SHORTEST_ADMIN_TOKEN} characters, "
            "such as the output of `openssl rand -hex 24`"
        )
    return value


def _matching(pattern: str, remedy: str) -> Callable[[str], str]:
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(remedy)
        return value

    return check


def _comma_separated(value: object) -> object:
    if isinstance(value, str):
        # As no items, an empty variable would turn off what the list is for, such as retries.
        if not (items := [item.strip() for item in value.split(",") if item.strip()]):
            raise ValueError("is empty; name at least one")
        return items
    return value


def _distinct(items: tuple[str, ...]) -> tuple[str, ...]:
    if not items:
        raise ValueError("is empty; name at least one")
    return tuple(dict.fromkeys(items))


_NAME_REMEDY = "write a name of 1 to 100 letters, digits, '.', '_' or '-'"
_name = _matching(NAME.pattern, _NAME_REMEDY)
_feed_name = _matching(f"(?:{NAME.pattern}:)?{NAME.pattern}", _NAME_REMEDY)  # or a customer's
_topic = _matching(
    r"(?!\.\.?$|__)[A-Za-z0-9._-]{1,249}",
    "write a topic of 1 to 249 letters, digits, '.', '_' or '-' that does not start with '__'",
)
_event_type = _matching(
    r"[A-Za-z0-9._:/-]{1,200}", "write each type in full, such as note.created, with no wildcard"
)
_type_pattern = _matching(
    r"[A-Za-z0-9._:/*-]{1,200}", "write a type such as note.created, or a pattern such as note.*"
)

Name = Annotated[str, AfterValidator(_name)]
Topic = Annotated[str, AfterValidator(_topic)]
Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Duration = Annotated[float, PlainValidator(parse_duration)]
DurationOrOff = Annotated[float | None, PlainValidator(_duration_or_off)]
Listen = Annotated[Address, PlainValidator(parse_address)]
SubscriptionId = Annotated[str, PlainValidator(_uuid)]
Url = Annotated[str, AfterValidator(_url)]
ApiUrl = Annotated[Url, AfterValidator(_api_url)]
Secret = Annotated[SecretStr, AfterValidator(_secret)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_url)]
Token = Annotated[Secret, AfterValidator(_token)]
AdminToken = Annotated[Token, AfterValidator(_admin_token)]
Durations = Annotated[tuple[Duration, ...], BeforeValidator(_comma_separated)]
FeedNames = Annotated[
    tuple[Annotated[str, AfterValidator(_feed_name)], ...],
    BeforeValidator(_comma_separated),
    AfterValidator(_distinct),
]
TypePatterns = Annotated[
    tuple[Annotated[str, AfterValidator(_type_pattern)], ...],
    BeforeValidator(_comma_separated),
    AfterValidator(_distinct),
]
Networks = Annotated[
    tuple[Annotated[Network, PlainValidator(_network)], ...], BeforeValidator(_comma_separated)
]
Brokers = Annotated[
    tuple[Annotated[str, AfterValidator(_broker)], ...],
    BeforeValidator(_comma_separated),
    AfterValidator(_distinct),
]
EventTypes = Annotated[
    tuple[Annotated[str, AfterValidator(_event_type)], ...],
    BeforeValidator(_comma_separated),
    AfterValidator(_distinct),
]


def in_clear(secret: str, remedy: str) -> str:
    return f"{secret} crosses the network unencrypted; use {remedy} unless the network is private"

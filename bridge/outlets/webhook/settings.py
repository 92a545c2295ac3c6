"""A webhook's settings. From those that validate, a well-formed request can always be made."""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from bridge.config.endpoints import EndpointSettings
from bridge.config.network import OAuth
from bridge.config.section import Fault
from bridge.config.template import JsonTemplate
from bridge.config.values import SECRET_PREFIX, Secret, SecretUrl, in_clear, travels_in_clear
from bridge.outlet_table import configured_kinds

_KEY_BYTES = range(24, 65)
_MOST_SECRETS = 10
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_HEADER_VALUE = re.compile(r"[ -~]{1,8000}")
_RESERVED_HEADER = re.compile(
    r"webhook-(id|timestamp|signature)|ce-.*|content-(type|length|encoding)|accept-encoding"
    r"|user-agent|transfer-encoding|connection|proxy-connection|keep-alive|upgrade|te|trailer"
    r"|expect|host|bridge-replay",
    re.IGNORECASE,
)


def signing_key(secret: SecretStr) -> bytes:
    """The bytes behind a Standard Webhooks secret, whose padding may be left out."""
    text = secret.get_secret_value()
    encoded = text.removeprefix(SECRET_PREFIX).rstrip("=")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not text.startswith(SECRET_PREFIX) or len(key) not in _KEY_BYTES:
        raise ValueError(
            f"write {SECRET_PREFIX} and then 24 to 64 random bytes in base64; "
            f"make one with: echo {SECRET_PREFIX}$(openssl rand -base64 32)"
        )
    return key


def _each_secret(value: object) -> list[object]:
    """One text may hold several secrets, as a file does with one on each line."""
    secrets: list[object] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        secrets += item.replace(",", " ").split() if isinstance(item, str) else [item]
    return secrets


def _signing_secret(secret: SecretStr) -> SecretStr:
    signing_key(secret)
    return secret


def _few(secrets: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    if not 0 < len(secrets) <= _MOST_SECRETS:
        raise ValueError(f"give one {SECRET_PREFIX} secret, or up to {_MOST_SECRETS} to rotate")
    return tuple(dict.fromkeys(secrets))


def _header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("write a header's name in letters, digits and '-', such as X-Api-Key")
    if _RESERVED_HEADER.fullmatch(name):
        raise ValueError("is a header that the gateway controls; remove it")
    return name


def _header_value(value: SecretStr) -> SecretStr:
    if not _HEADER_VALUE.fullmatch(value.get_secret_value()):
        raise ValueError("write at most 8,000 ASCII characters, with no line break or control code")
    return value


def _known_kind(kind: object) -> object:
    if kind != "webhook":
        raise ValueError(f"write {' or '.join(configured_kinds())}")
    return kind


SigningSecrets = Annotated[
    tuple[Annotated[SecretStr, AfterValidator(_signing_secret)], ...],
    BeforeValidator(_each_secret),
    AfterValidator(_few),
]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[Secret, AfterValidator(_header_value)]


class WebhookSettings(EndpointSettings):
    kind: Annotated[Literal["webhook"], BeforeValidator(_known_kind)] = "webhook"
    url: SecretUrl
    signed: bool = True
    secret: SigningSecrets | None = Field(default=None, validate_default=True)
    body: Annotated[JsonTemplate, PlainValidator(JsonTemplate.of)] | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    oauth: OAuth | None = None

    def cautions(self, name: str) -> Iterator[str]:
        if travels_in_clear(self.url.get_secret_value()):
            yield in_clear(f"what is sent to endpoint {name}", "an https:// url")
        if self.oauth and travels_in_clear(self.oauth.token_url):
            yield in_clear(f"the client secret of endpoint {name}", "an https:// token_url")

    def render(self, event: bytes, *, hide_secrets: bool = False) -> bytes:
        """The body to send. Raises `ValueError`, naming the cause, if the template makes none."""
        return self.body.render(event, hide_secrets=hide_secrets) if self.body else event

    def routes(self) -> Iterator[tuple[str, str, SecretStr | None]]:
        yield "url", self.url.get_secret_value(), self.proxy
        if self.oauth:
            yield "token_url", self.oauth.token_url, self.oauth.proxy or self.proxy

    def secrets(self) -> list[str]:
        """All that must be hidden if the receiver echoes it."""
        secrets = [*(self.secret or ()), *self.headers.values()]
        if self.body:
            secrets += self.body.secrets()
        if self.oauth:
            secrets.append(self.oauth.client_secret)
        if self.tls and self.tls.key_password:
            secrets.append(self.tls.key_password)
        url = urlsplit(self.url.get_secret_value())
        return [url.path.strip("/"), url.query, *(secret.get_secret_value() for secret in secrets)]

    @field_validator("secret")
    @classmethod
    def _given_if_signed(cls, secret: object, info: ValidationInfo) -> object:
        if secret is None and info.data.get("signed"):
            raise PydanticKnownError("missing")
        return secret

    @model_validator(mode="after")
    def _nothing_conflicts(self) -> Self:
        self._refuse(self._conflicts())
        return self

    def _conflicts(self) -> Iterator[Fault]:
        if self.tls and urlsplit(self.url.get_secret_value()).scheme != "https":
            yield ("tls",), "has no effect on an http:// url; write https://, or remove it"
        spellings: dict[str, str] = {}
        for name in self.headers:
            if spellings.setdefault(name.lower(), name) != name:
                yield ("headers", name), "is written twice, in different case; keep one"
            if self.oauth and name.lower() == "authorization":
                yield ("headers", name), "is set by oauth; keep one of the two"

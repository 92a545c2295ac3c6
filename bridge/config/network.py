"""The settings that every outgoing connection may have: a proxy, TLS, and OAuth."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr, model_validator
from yarl import URL

from bridge.config.document import MAX_FILE_BYTES, read_bounded
from bridge.config.section import Section
from bridge.config.values import Secret, Text, Url

DIRECT = "direct"


def parse_proxy(text: str) -> URL:
    """Raises `ValueError`, which does not quote the text: it may hold a password."""
    try:
        url = URL(text)
        usable = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        usable = False
    if not usable or url.path_qs != "/" or url.fragment or any(map(str.isspace, text)):
        raise ValueError(
            "write the proxy as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT (or https://), "
            "with any of @ : / ? # % in the password percent-encoded"
        )
    return url


def _proxy(value: SecretStr) -> SecretStr:
    text = value.get_secret_value()
    if text.lower() == DIRECT:
        return SecretStr(DIRECT)
    try:
        parse_proxy(text)
    except ValueError as error:
        raise ValueError(f"{error}; or write {DIRECT} to use no proxy") from None
    return value


Proxy = Annotated[SecretStr, AfterValidator(_proxy)]
"""A proxy's URL, or `direct`. Where none is given, the environment's variables decide."""


class Tls(Section):
    """With no `ca_file`, the system's certificate authorities are trusted."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: Secret | None = None
    _digests: tuple[bytes, ...] = ()  # so that a renewed certificate is a changed configuration

    def model_post_init(self, context: object) -> None:
        for path in filter(None, (self.ca_file, self.cert_file, self.key_file)):
            with suppress(OSError):  # whoever uses the file says why it cannot be read
                self._digests += (hashlib.sha256(read_bounded(path, MAX_FILE_BYTES)).digest(),)

    @model_validator(mode="after")
    def _key_has_its_certificate(self) -> Self:
        if (self.key_file or self.key_password) and not self.cert_file:
            self._refuse([(("cert_file",), "is missing; add the certificate of the client's key")])
        return self


class OAuth(Section):
    token_url: Url
    client_id: Text
    client_secret: Secret
    scope: Text | None = None
    audience: Text | None = None
    client_auth: Literal["basic", "body"] = "basic"
    tls: Tls | None = None
    proxy: Proxy | None = None

    @model_validator(mode="after")
    def _tls_has_an_effect(self) -> Self:
        if self.tls and urlsplit(self.token_url).scheme != "https":
            self._refuse([(("tls",), "has no effect on an http:// token_url; write https://")])
        return self

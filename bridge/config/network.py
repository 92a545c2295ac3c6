"""The settings that every outgoing connection may have: TLS, and OAuth."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import model_validator

from bridge.config.document import MAX_FILE_BYTES, read_bounded
from bridge.config.section import Section
from bridge.config.values import Secret, Text, Url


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

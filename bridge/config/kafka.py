"""The `kafka` section. One that validates has all that its way of connecting needs, and no more."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from bridge.config.network import OAuth, Tls
from bridge.config.section import Fault, Section
from bridge.config.values import Brokers, Count, Secret, Text

MSK_IAM = "AWS_MSK_IAM"

_SWITCH = TypeAdapter(bool)
_REGION = re.compile(r"[a-z]{2,}(-[a-z]+)+-\d+")
_NEEDED = {"OAUTHBEARER": ("oauth",), MSK_IAM: ("region",)}


class KafkaOAuth(OAuth):
    extensions: dict[str, Text] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _extensions_can_be_sent(self) -> Self:
        self._refuse(self._unsendable())
        return self

    def _unsendable(self) -> Iterator[Fault]:
        """The rules are those of RFC 7628, section 3.1."""
        for name, value in self.extensions.items():
            if name == "auth" or not re.fullmatch(r"[A-Za-z]+", name):
                yield ("extensions", name), "name an extension with letters only, and not auth"
            elif not (value.isascii() and value.isprintable()):
                yield ("extensions", name), "use only printable ASCII characters"


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    username: Text | None = None
    password: Secret | None = None
    oauth: KafkaOAuth | None = None
    region: Text | None = None

    @field_validator("mechanism", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        self._refuse(self._misfits())
        return self

    def _misfits(self) -> Iterator[Fault]:
        needed = _NEEDED.get(self.mechanism, ("username", "password"))
        for key in ("username", "password", "oauth", "region"):
            given = getattr(self, key) is not None
            if key in needed and not given:
                yield (key,), f"is missing; add it, as {self.mechanism} needs it"
            elif given and key not in needed:
                yield (key,), f"is not used by {self.mechanism}; remove it or change the mechanism"
        if self.region and not _REGION.fullmatch(self.region):
            yield ("region",), "write the cluster's AWS region, such as eu-west-1"


class KafkaConfig(Section):
    bootstrap_servers: Brokers
    create_topics: bool = True
    shards: Annotated[Count, Field(le=1_024)] = 16
    partitions: Annotated[Count, Field(le=10_000)] = 6
    replication_factor: Annotated[Count, Field(le=32_767)] | None = None
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    tls: Tls | None = None
    sasl: Sasl | None = None

    @field_validator("tls", mode="before")
    @classmethod
    def _on_or_off(cls, value: object) -> object:
        if not isinstance(value, bool | str):
            return value
        try:
            return Tls() if _SWITCH.validate_python(value) else None
        except ValidationError:
            raise ValueError("write true, false, or keys such as ca_file") from None

    @model_validator(mode="after")
    def _iam_is_encrypted(self) -> Self:
        if self.sasl and self.sasl.mechanism == MSK_IAM and not self.tls:
            if "tls" in self.model_fields_set:
                self._refuse([(("tls",), f"cannot be off, as {MSK_IAM} works only over TLS")])
            object.__setattr__(self, "tls", Tls())
        return self

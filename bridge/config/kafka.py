"""The `kafka` section. One that validates has all that its way of connecting needs, and no more."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from bridge.config.network import OAuth, Tls
from bridge.config.section import Fault, Section
from bridge.config.values import Brokers, Count, Secret, Text

_SWITCH = TypeAdapter(bool)


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    username: Text | None = None
    password: Secret | None = None
    oauth: OAuth | None = None

    @field_validator("mechanism", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        self._refuse(self._misfits())
        return self

    def _misfits(self) -> Iterator[Fault]:
        needed = ("oauth",) if self.mechanism == "OAUTHBEARER" else ("username", "password")
        for key in ("username", "password", "oauth"):
            given = getattr(self, key) is not None
            if key in needed and not given:
                yield (key,), f"is missing; add it, as {self.mechanism} needs it"
            elif given and key not in needed:
                yield (key,), f"is not used by {self.mechanism}; remove it or change the mechanism"


class KafkaConfig(Section):
    bootstrap_servers: Brokers
    create_topics: bool = True
    shards: Annotated[Count, Field(le=1_024)] = 16
    partitions: Annotated[Count, Field(le=10_000)] = 6
    replication_factor: Annotated[Count, Field(le=32_767)] | None = None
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

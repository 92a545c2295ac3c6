"""The settings that endpoints of every kind have. Each kind adds its own, in its folder."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PlainValidator, SecretStr, TypeAdapter, ValidationError

from bridge.config.network import Proxy, Tls
from bridge.config.section import Derived
from bridge.config.selection import Selection
from bridge.config.values import Count, Duration, Durations, Network
from bridge.outlet_table import configured_kinds, load_outlet

RETRY_SCHEDULE = (1.0, 5.0, 30.0, 120.0, 600.0, 1_800.0, 7_200.0, 18_000.0, 36_000.0, 36_000.0)

_FIXED_CONCURRENCY: TypeAdapter[int] = TypeAdapter(Annotated[Count, Field(le=1_000)])


def _concurrency(value: object) -> int | Literal["auto"]:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    try:
        return _FIXED_CONCURRENCY.validate_python(value)
    except ValidationError:
        raise ValueError("write auto, or a whole number from 1 to 1,000") from None


class EndpointSettings(Selection):
    """How events are paced and retried, whatever carries them."""

    publishes_events: ClassVar[bool] = False  # of its own, to `<name>.events`

    kind: str = "webhook"
    start: Literal["now", "earliest"] = "now"
    ordering: Literal["subject", "feed", "none"] = "subject"
    concurrency: Annotated[int | Literal["auto"], PlainValidator(_concurrency)] = "auto"
    timeout: Duration = 15.0
    rate_limit: Annotated[float, Field(ge=0.001, allow_inf_nan=False)] | None = None
    retry_schedule: Annotated[Durations, Field(max_length=100)] = RETRY_SCHEDULE
    tls: Tls | None = None
    proxy: Proxy | None = None
    # For a customer's endpoint, the networks that it may reach beside public addresses.
    destinations: Annotated[tuple[Network, ...] | None, Derived] = None

    def cautions(self, name: str) -> Iterator[str]:
        """What is allowed because it was asked for, but deserves a warning."""
        return iter(())

    def routes(self) -> Iterator[tuple[str, str, SecretStr | None]]:
        """What it calls, for `check`: each setting's name, its URL and its proxy."""
        return iter(())

    def lives_with(self) -> str | None:
        """The account whose shard runs it, if it shares a limit with that account's tasks."""
        return None


def endpoint_model(settings: object) -> type[EndpointSettings]:
    """The model for an endpoint as it is written. An unknown kind fails as a webhook's would."""
    if isinstance(settings, EndpointSettings):
        return type(settings)
    kind = settings.get("kind") if isinstance(settings, dict) else None
    outlet = load_outlet(kind if kind in configured_kinds() else "webhook")
    model: type[EndpointSettings] = outlet.settings
    return model


AnyEndpoint = Annotated[
    EndpointSettings,
    PlainValidator(lambda value: endpoint_model(value).model_validate(value)),
]

"""Renders each endpoint's template on a sample of every type of event that it takes."""

from collections.abc import Iterator, Mapping

from bridge.config import EndpointSettings
from bridge.contract.samples import template_faults
from bridge.events import OWN_PREFIX
from bridge.store.kafka import Finding


def templates(endpoints: Mapping[str, EndpointSettings]) -> Iterator[Finding]:
    for name, endpoint in endpoints.items():
        causes = template_faults(endpoint)
        failing = {type_: cause for type_, cause in causes.items() if cause}
        if causes and not failing:
            yield Finding("ok", f"the body of endpoint {name} renders for {', '.join(causes)}")
        elif failing:
            # A real event of ThreadPage may have fields that its sample lacks.
            is_hopeless = failing == causes and all(t.startswith(OWN_PREFIX) for t in failing)
            lines = "".join(f"\n{type_}: {cause}" for type_, cause in failing.items())
            yield Finding(
                "error" if is_hopeless else "warning",
                f"the body of endpoint {name} fails on these samples, and such events would become "
                f"dead letters; correct it, or narrow event_types{lines}",
            )

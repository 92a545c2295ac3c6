"""What `check` says of the gateway's calls without making them: their routes and TLS files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import SecretStr
from yarl import URL

from bridge.config import Account, Config, EndpointSettings, OAuth, Tls
from bridge.http import HttpError, describe_route
from bridge.http.destinations import may_ask_proxy_for
from bridge.http.proxies import host_of
from bridge.store.kafka import Finding
from bridge.tls import TlsError, client_context

_MOST_NAMED = 3
_CUSTOMERS_ROUTE = "direct (customers' URLs use a proxy only if the main file names one)"


class _Call(NamedTuple):
    caller: str
    url: str
    proxy: SecretStr | None
    fixed_route: str | None = None


def routes(
    config: Config, accounts: Mapping[str, Account], endpoints: Mapping[str, EndpointSettings]
) -> Iterator[Finding]:
    """One for each server and route. It names the server alone: a URL's path may be a secret."""
    callers: dict[tuple[URL, SecretStr | None, str | None], list[str]] = defaultdict(list)
    for caller, url, proxy, fixed_route in _calls(config, accounts, endpoints):
        callers[URL(url, encoded=True).origin(), proxy, fixed_route].append(caller)
    for (origin, proxy, fixed_route), names in callers.items():
        who = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            who += f" and {len(names) - _MOST_NAMED} more"
        try:
            route = fixed_route or describe_route(str(origin), proxy)
            yield Finding("ok", f"the route of {who} to {origin}: {route}")
        except HttpError as error:
            yield Finding("error", f"the route of {who} to {origin}: {error}")


def unreachable(endpoints: Mapping[str, EndpointSettings]) -> Iterator[Finding]:
    """Customers' URLs that show by themselves that they will never be called."""
    for name, endpoint in endpoints.items():
        for setting, text, _ in endpoint.routes():
            url, allowed = URL(text, encoded=True), endpoint.destinations
            if allowed is None or (allowed and not _is_address(host_of(url))):
                continue  # a name may lead to an allowed network
            if not may_ask_proxy_for(host_of(url), url.scheme, allowed):
                yield Finding(
                    "error",
                    f"the {setting} of endpoint {name} will not be called: use a public https:// "
                    "URL, or add its network to customer_destinations",
                )


def tls_files(
    accounts: Mapping[str, Account], endpoints: Mapping[str, EndpointSettings]
) -> Iterator[Finding]:
    settings: dict[str, Tls | None] = {f"account {n}": each.tls for n, each in accounts.items()}
    for name, endpoint in endpoints.items():
        settings[f"endpoint {name}"] = endpoint.tls
        if isinstance(oauth := vars(endpoint).get("oauth"), OAuth):
            settings[f"the oauth of endpoint {name}"] = oauth.tls
    for whose, tls in settings.items():
        if tls:
            try:
                client_context(tls)
                yield Finding("ok", f"the TLS files of {whose} are usable")
            except TlsError as error:
                yield Finding("error", f"{whose}: {error}")


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def _calls(
    config: Config, accounts: Mapping[str, Account], endpoints: Mapping[str, EndpointSettings]
) -> Iterator[_Call]:
    for name, account in accounts.items():
        yield _Call(f"account {name}", account.api_url, account.proxy)
    for name, endpoint in endpoints.items():
        fixed = _CUSTOMERS_ROUTE if endpoint.customer and not config.proxy else None
        for setting, url, proxy in endpoint.routes():
            caller = f"endpoint {name}" + " (OAuth)" * (setting == "token_url")
            yield _Call(caller, url, proxy, fixed)
    if config.kafka and config.kafka.sasl and (oauth := config.kafka.sasl.oauth):
        yield _Call("Kafka (OAuth)", oauth.token_url, oauth.proxy)

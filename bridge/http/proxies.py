"""Which proxy a call goes through: the `proxy` setting decides, or else the environment."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from pydantic import SecretStr
from yarl import URL

from bridge.config.network import DIRECT, parse_proxy
from bridge.config.values import is_loopback
from bridge.http.errors import Culprit, NotSent


class _Choice(NamedTuple):
    proxy: URL | None
    reason: str


def proxy_for(url: URL, setting: SecretStr | None) -> URL | None:
    """With its credentials. Raises `NotSent` if the variable that applies holds no proxy."""
    return _choose(url, setting).proxy


def describe_route(url: str, setting: SecretStr | None) -> str:
    """Such as "direct (NO_PROXY)", with no secret. Raises as `proxy_for` does."""
    proxy, reason = _choose(URL(url, encoded=True), setting)
    return f"through {proxy_name(proxy)} ({reason})" if proxy else f"direct ({reason})"


def proxy_name(proxy: URL) -> str:
    return f"the proxy {proxy.host_subcomponent}:{proxy.port}"


def host_of(url: URL) -> str:
    """As certificates and lists of hosts spell it."""
    return (url.raw_host or "").lower().rstrip(".")


def _choose(url: URL, setting: SecretStr | None) -> _Choice:
    if setting:
        text = setting.get_secret_value()
        return _Choice(None if text == DIRECT else parse_proxy(text), "the proxy setting")
    if is_loopback(host_of(url)):
        return _Choice(None, "loopback")
    name, text = _variable(f"{url.scheme}_proxy")
    if not text:
        return _Choice(None, f"{name} is not set")
    exceptions_name, exceptions = _variable("no_proxy")
    if any(_matches(entry, url) for entry in exceptions.lower().replace(",", " ").split()):
        return _Choice(None, exceptions_name)
    try:
        return _Choice(parse_proxy(text if "://" in text else f"http://{text}"), name)
    except ValueError as error:
        raise NotSent(f"the proxy in {name} cannot be used: {error}", Culprit.PROXY) from None


def _variable(name: str) -> tuple[str, str]:
    """Its name and value. Lower case wins, as in curl."""
    if value := os.environ.get(name, "").strip():
        return name, value
    return name.upper(), os.environ.get(name.upper(), "").strip()


def _matches(entry: str, url: URL) -> bool:
    """An entry is `*`, a network, or an address or a domain with an optional port."""
    host = host_of(url)
    entry = entry.removesuffix(f":{url.port}") if "]" in entry or entry.count(":") == 1 else entry
    if entry == "*":
        return True
    with suppress(ValueError):
        address = ip_address(host)
        with suppress(ValueError):
            return address in ip_network(entry.strip("[]"), strict=False)
        return False
    return f".{host}".endswith("." + entry.removeprefix("*").strip("."))

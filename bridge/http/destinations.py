"""Where a customer's URL may lead: to public addresses over https, and to the allowed networks."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Older Pythons call some of these global.
_NOT_PUBLIC = (
    IPv4Network("168.63.129.16/32"),  # Azure's platform services, on every one of its machines
    IPv4Network("192.0.0.0/24"),  # protocol assignments
    IPv4Network("192.88.99.0/24"),  # 6to4 relays
    IPv6Network("2002::/16"),  # 6to4, which holds an IPv4 address
    IPv6Network("3fff::/20"),  # documentation
)


def may_dial(address: str, scheme: str, allowed: Iterable[Network]) -> bool:
    """The rule, for the very address that a socket is about to connect to."""
    ip = _as_routed(ip_address(address))
    return any(ip in network for network in allowed) or (scheme == "https" and _is_public(ip))


def may_ask_proxy_for(host: str, scheme: str, allowed: Iterable[Network]) -> bool:
    """As much of the rule as a URL shows. The proxy resolves a name, and must check the rest."""
    if f".{host}".endswith(".localhost"):
        host = "127.0.0.1"
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # such as 127.1, or 2130706433
    try:
        return may_dial(host, scheme, allowed)
    except ValueError:
        return scheme == "https"


def _as_routed(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Some IPv6 addresses stand for an IPv4 address."""
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip


def _is_public(ip: IPv4Address | IPv6Address) -> bool:
    unicast = not ip.is_multicast if isinstance(ip, IPv4Address) else ip in _GLOBAL_UNICAST
    return unicast and ip.is_global and not any(ip in network for network in _NOT_PUBLIC)

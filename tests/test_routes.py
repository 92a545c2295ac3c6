"""The rules that choose a proxy and bound where a customer's URL leads. Nothing is dialled."""

from ipaddress import ip_network

import pytest
from pydantic import SecretStr

from bridge.http import HttpError, describe_route
from bridge.http.destinations import may_ask_proxy_for, may_dial

THROUGH = "through the proxy proxy.example:3128"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", " me:secret@proxy.example:3128\n")


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "a.example", True),
        ("x, EXAMPLE ,y", "a.example", True),
        (".a.example", "a.example.", True),
        ("*.a.example", "b.a.example", True),
        ("a.example", "ba.example", False),
        ("a.example:443", "a.example", True),
        ("a.example:8443", "a.example", False),
        ("10.0.0.0/8", "10.2.3.4", True),
        ("10.0.0.0/8,3.4", "11.2.3.4", False),
        ("10.2.3.4:443", "10.2.3.4", True),
        ("fd00::/8", "[fd00::1]", True),
        ("[fd00::1]:443", "[fd00::1]", True),
        (",,.", "a.example", False),
    ],
)
def test_no_proxy_names_domains_addresses_and_networks(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    route = describe_route(f"https://{host}/secret", None)
    assert route == ("direct (NO_PROXY)" if direct else f"{THROUGH} (HTTPS_PROXY)")


def test_the_setting_decides_before_loopback_and_the_variables(monkeypatch):
    setting = SecretStr("http://me:secret@proxy.example:3128")
    assert describe_route("https://[::1]/", None) == "direct (loopback)"
    assert describe_route("https://[::1]/", setting) == f"{THROUGH} (the proxy setting)"
    assert describe_route("https://a.example", SecretStr("direct")) == "direct (the proxy setting)"
    assert describe_route("http://a.example", None) == "direct (HTTP_PROXY is not set)"
    monkeypatch.setenv("https_proxy", "http://other.example")
    assert describe_route("https://a.example", None).endswith("other.example:80 (https_proxy)")


def test_an_unusable_variable_is_an_error_and_never_a_direct_call(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:secret@proxy.example:1080")
    with pytest.raises(HttpError, match="the proxy in HTTPS_PROXY cannot be used") as raised:
        describe_route("https://a.example", None)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_a_public_address_may_be_dialled_over_https_only(address):
    assert may_dial(address, "https", ())
    assert not may_dial(address, "http", ())


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "127.0.0.2", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1"),
        *("100.64.0.1", "192.0.0.100", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "fd00::1", "fe80::1%eth0", "fec0::1", "ff02::1", "2001:db8::1", "2001::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::"),
    ],
)
def test_no_other_address_may_be_dialled(address):
    assert not may_dial(address, "https", [ip_network("10.8.0.0/16")])


def test_an_allowed_network_may_be_dialled_by_http_too():
    for address in ("10.8.0.1", "::ffff:10.8.0.1"):
        assert may_dial(address, "http", [ip_network("fd00::/8"), ip_network("10.8.0.0/16")])


def test_a_proxy_is_asked_for_no_host_that_is_plainly_private():
    for host in ("localhost", "a.localhost", "127.1", "2130706433", "0x7f.1", "10.0.0.1", "::1"):
        assert not may_ask_proxy_for(host, "https", ())
    assert may_ask_proxy_for("a.example", "https", ())
    assert not may_ask_proxy_for("a.example", "http", ())

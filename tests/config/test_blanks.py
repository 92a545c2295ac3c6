"""A key without a value never means more people, or less protection."""

import pytest
import yaml

SECRET = "whsec_" + "A" * 32
OAUTH = {"token_url": "https://id.example", "client_id": "a", "client_secret": "b", "scope": "c"}
SELECTION = {"feeds": ["notes"], "event_types": ["note.created"], "filter": "data.note"}
EVERYTHING = {
    "name": "ours",
    "admin_token": "a" * 16,
    "data_dir": "data",
    "kafka": {
        "bootstrap_servers": "kafka:9093",
        "create_topics": False,
        "replication_factor": 3,
        "tls": {"ca_file": "bridge.yaml", "cert_file": "bridge.yaml"},
        "sasl": {"mechanism": "OAUTHBEARER", "oauth": OAUTH},
    },
    "accounts": {
        "acme": {
            "token": "tp_a",
            "api_url": "https://private.example",
            "feeds": {
                "notes": {
                    "token": "tp_b",
                    "topic": "private",
                    "event_types": ["note.created"],
                    "subscription_id": "5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d",
                }
            },
        }
    },
    "endpoints": {
        "hook": {
            "url": "https://hooks.example",
            "secret": SECRET,
            "rate_limit": 5,
            "headers": {"X-Key": "k"},
            "oauth": OAUTH,
            "tls": {"ca_file": "bridge.yaml"},
            **SELECTION,
        },
        "agent": {
            "kind": "agent_request",
            "api_url": "https://agents.example",
            "agent_id": "5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d",
            "api_key": "key",
            "body": "text",
            **SELECTION,
        },
    },
    "readers": {"script": {"token": "r" * 16, **SELECTION}},
}
# An entry that is blank has its defaults, and a blank collection has no entries.
HARMLESS = {"endpoints", "readers", "accounts.acme.feeds.notes"}


def keys(section, prefix=""):
    for key, value in section.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from keys(value, f"{prefix}{key}.")


def with_value(key, text):
    def changed(section, name, *rest):
        return section | {name: changed(section[name], *rest) if rest else "HERE"}

    return yaml.safe_dump(changed(EVERYTHING, *key.split("."))).replace("HERE", text)


@pytest.mark.parametrize("blank", ["", "null", "''"])
def test_no_setting_that_narrows_or_protects_may_be_blank(load, refusal, blank):
    load(yaml.safe_dump(EVERYTHING))
    for key in set(keys(EVERYTHING)) - HARMLESS:
        if (key, blank) == ("kafka.tls", ""):
            assert load(with_value(key, blank)).kafka.tls
        else:
            assert key.removesuffix(".kind") in str(refusal(with_value(key, blank))), key


@pytest.mark.parametrize("key", ["proxy", "api_url", "history"])
def test_nor_may_a_default_for_the_whole_file(refusal, key):
    text = f"accounts: {{acme: {{token: tp_a}}}}\n{key}:"
    assert f"bridge.yaml:2: {key}: has no value; give it one, or remove the key" in str(
        refusal(text)
    )


@pytest.mark.parametrize(
    ("key", "empty"),
    [
        ("accounts.acme.feeds", "{}"),
        ("endpoints.hook.feeds", "[]"),
        ("endpoints.hook.feeds", "[~]"),
        ("readers.script.event_types", "','"),
    ],
)
def test_an_empty_list_is_not_everything(refusal, key, empty):
    assert key in str(refusal(with_value(key, empty)))


def test_an_empty_variable_does_not_turn_retries_off(refusal, monkeypatch):
    monkeypatch.setenv("RETRIES", "")
    text = with_value("endpoints.hook.rate_limit", "5\n    retry_schedule: ${RETRIES}")
    assert "retry_schedule: is empty" in str(refusal(text))


def test_a_key_that_only_tunes_may_be_blank(load):
    tuning = "timeout: ~, concurrency: ~, start: ~, retry_schedule: ~, secret_file: ~"
    text = """
    listen:
    readers:
    accounts: {acme: {token: tp_a, limits: ~}}
    endpoints: {hook: {url: "https://hooks.example", secret: %s, %s}}
    """
    assert load(text % (SECRET, tuning)) == load(text % (SECRET, ""))

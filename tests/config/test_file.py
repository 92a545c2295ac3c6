import re
from pathlib import Path

import pytest

from bridge.config import Address, ConfigError, Limits, RepeatWindow, Source, Tls, load_file

ACCOUNT = "accounts: {acme: {token: tp_a}}\n"
SASL = "kafka:\n bootstrap_servers: k:1\n sasl:\n  mechanism: plain\n  username: u\n  "


def token_of(config):
    return config.feeds["acme"].token.get_secret_value()


def test_an_account_with_a_token_is_enough(load):
    config = load(ACCOUNT)
    assert (config.name, config.kafka) == ("threadpage", None)
    assert config.listen == Address("127.0.0.1", 8080)
    assert config.accounts["acme"].limits == Limits()
    [feed] = config.feeds.values()
    assert (feed.name, feed.account, feed.topic) == ("acme", "acme", "threadpage.events")
    assert feed.api_url == "https://thread.page/api/integrations/v1"
    assert feed.event_types == ("note.created", "note.updated", "note.trashed")
    assert feed.repeat_window == RepeatWindow(age=7 * 86_400, ids=100_000)


def test_feeds_take_from_their_account_what_they_leave_out(load):
    feeds = load("""
        name: gate
        accounts:
          acme:
            api_url: http://simulator:8090/v1/
            token: tp_a
            feeds:
              bare:
              nulls: {snapshot: null, repeat_window: ~}
              own: {token: tp_b, topic: t, subscription_id: 5B1F0C52-7A3E-4C1D-9D55-0E6F6A1B2C3D}
    """).feeds
    assert [feed.token.get_secret_value() for feed in feeds.values()] == ["tp_a", "tp_a", "tp_b"]
    assert [feed.topic for feed in feeds.values()] == ["gate.events", "gate.events", "t"]
    assert feeds["own"].api_url == "http://simulator:8090/v1"
    assert feeds["own"].subscription_id == "5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d"


def test_loads_are_equal_until_a_secret_changes(write, tmp_path):
    source = Source(write("accounts: {acme: {token_file: token}}"))
    (tmp_path / "token").write_text("tp_a")
    first = source.load()
    assert token_of(first) == "tp_a"
    assert source.load() == first
    (tmp_path / "token").write_text("tp_b")
    assert source.load() != first


@pytest.mark.parametrize("text", ["no", "on", "010", "12:30", "1e3", "0x1F", "2026-01-02", "1.10"])
def test_text_that_yaml_would_reinterpret_stays_as_written(load, text):
    assert token_of(load(f"accounts:\n acme:\n  token: {text}")) == text


def test_keys_stay_text_and_numbers_are_decimal(load):
    config = load("""
        kafka: {bootstrap_servers: "a:1, [::1]:2", shards: 010, create_topics: no}
        accounts: {no: {token: tp_a, feeds: {007: , null: }}}
    """)
    assert (config.kafka.shards, config.kafka.create_topics) == (10, False)
    assert config.kafka.bootstrap_servers == ("a:1", "[::1]:2")
    assert (list(config.accounts), list(config.feeds)) == (["no"], ["007", "null"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("250ms", 0.25), ("5s", 5), ("2m", 120), ("1.5h", 5400), ("7d", 604_800), ("90", 90)],
)
def test_durations_become_seconds(load, text, seconds):
    assert load(f"{ACCOUNT}retention: {text}").retention == seconds


@pytest.mark.parametrize(
    ("text", "tls"), [("true", Tls()), ("{}", Tls()), ("", Tls()), ("false", None)]
)
def test_tls_is_off_only_when_that_is_said(load, text, tls):
    assert load(f"{ACCOUNT}kafka:\n bootstrap_servers: k:1\n tls: {text}").kafka.tls == tls


def test_a_variable_is_text_and_is_substituted_once(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a: [b, #c\nname: ${OTHER} null")
    config = load(ACCOUNT + SASL + "password: <${PASSWORD}> $${KEPT} $$ $x")
    password = config.kafka.sasl.password.get_secret_value()
    assert password == "<a: [b, #c\nname: ${OTHER} null> ${KEPT} $$ $x"


@pytest.mark.parametrize("content", [b"tp_a\n", b"\xef\xbb\xbftp_a\r\n", b"  tp_a \n\n"])
def test_a_secrets_file_is_read_as_editors_save_it(load, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    assert token_of(load("accounts: {acme: {token_file: token}}")) == "tp_a"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_is_read_as_windows_saves_it(load, encoding):
    assert load("accounts: \r\n  acme:\r\n    token: tp_a  \r\n".encode(encoding)) == load(ACCOUNT)


def test_paths_start_at_the_file(load, tmp_path):
    (tmp_path / "ca.crt").touch()
    kafka = "kafka: {bootstrap_servers: 'k:1', tls: {ca_file: ca.crt}}"
    config = load(f"{ACCOUNT}data_dir: ./data\n{kafka}")
    assert (config.data_dir, config.kafka.tls.ca_file) == (tmp_path / "data", tmp_path / "ca.crt")
    assert load(f"{ACCOUNT}data_dir: ~/data").data_dir == Path.home() / "data"


def test_anchors_and_merges_share_settings(load):
    feeds = load("""
        accounts:
          acme:
            token: tp_a
            feeds:
              a: &shared {topic: t, event_types: [x]}
              b: {event_types: [y], <<: *shared}
    """).feeds
    assert (feeds["b"].topic, feeds["b"].event_types) == ("t", ("y",))


def test_without_secrets_none_is_needed(load):
    text = "accounts: {a: {token: '${UNSET_A}'}, b: {token_file: absent}}\n"
    assert list(load(text + SASL + "password_file: absent", secrets=False).feeds) == ["a", "b"]


def test_the_store_needs_only_kafkas_secrets(write, tmp_path):
    source = Source(write("accounts: {a: {token: '${UNSET_A}'}}\n" + SASL + "password_file: pw"))
    with pytest.raises(ConfigError, match="password_file"):
        source.load_store()
    (tmp_path / "pw").write_text("sesame\n")
    assert source.load_store().kafka.sasl.password.get_secret_value() == "sesame"


def test_ten_thousand_feeds_fit_the_limits(load):
    feeds = "".join(
        f"   feed-{n}:\n    token: tp_{n:040}\n    topic: topic-{n}\n"
        f"    subscription_id: {n:032}\n    event_types: [note.created, note.updated]\n"
        for n in range(10_000)
    )
    assert len(load(f"accounts:\n acme:\n  token: tp_a\n  feeds:\n{feeds}").feeds) == 10_000


@pytest.mark.parametrize(
    ("url", "cautions"),
    [
        ("http://simulator:8090", 1),
        ("http://[::1]:1", 0),
        ("http://localhost", 0),
        ("https://a", 0),
    ],
)
def test_a_token_that_leaves_the_machine_in_clear_draws_a_caution(load, url, cautions):
    config = load(f"accounts: {{acme: {{token: tp_a, api_url: '{url}'}}}}")
    assert len(list(config.cautions())) == cautions


def test_a_plain_password_draws_a_caution_without_tls(load):
    text = ACCOUNT + SASL + "password: p\n"
    assert "kafka.tls" in next(load(text).cautions())
    assert not list(load(text + " tls: true").cautions())


def test_the_manuals_examples_load(write):
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        assert load_file(write(example), secrets=False).feeds

"""What is said once at the top of the file holds wherever it is not said again."""

from bridge.config import load_file

SECRET = "whsec_" + "A" * 32


def test_accounts_endpoints_and_kafka_inherit_what_they_leave_out(tmp_path):
    (path := tmp_path / "bridge.yaml").write_text(f"""
api_url: https://top.example/v1
proxy: http://top.example:3128
kafka:
  bootstrap_servers: kafka:9092
  sasl:
    mechanism: OAUTHBEARER
    oauth: {{token_url: "https://id.example", client_id: a, client_secret: b}}
accounts:
  plain: {{token: tp_a}}
  own: {{token: tp_b, proxy: direct, api_url: "https://own.example/v1", tls: {{}}}}
endpoints:
  hook: {{url: "https://hooks.example", secret: {SECRET}}}
""")
    config = load_file(path)
    plain, own = config.feeds["plain"], config.feeds["own"]
    assert (plain.api_url, own.api_url) == ("https://top.example/v1", "https://own.example/v1")
    assert (plain.tls is None, own.tls is None) == (True, False)
    assert own.proxy.get_secret_value() == "direct"
    for section in (plain, config.endpoints["hook"], config.kafka.sasl.oauth):
        assert section.proxy.get_secret_value() == "http://top.example:3128"


def test_history_and_the_mirrors_refresh_can_be_turned_off(tmp_path):
    (path := tmp_path / "bridge.yaml").write_text(
        "history: off\naccounts: {a: {token: tp_a, feeds: {x: {mirror_refresh: off}, y: {}}}}"
    )
    config = load_file(path)
    assert config.history is None
    assert [feed.mirror_refresh for feed in config.feeds.values()] == [None, 7 * 86_400]

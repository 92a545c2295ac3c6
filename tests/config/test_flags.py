import click
import pytest

from bridge.cli.options import config_options
from bridge.config import Address, ConfigError

UUID = "5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d"


def source_of(*arguments):
    sources = []

    @click.command()
    @config_options
    def command(source):
        sources.append(source)

    command.main([str(argument) for argument in arguments], standalone_mode=False)
    return sources[0]


def test_without_a_file_variables_and_flags_make_one_feed(monkeypatch):
    monkeypatch.setenv("THREADPAGE_TOKEN", "tp_${a}\r\n")
    monkeypatch.setenv("THREADPAGE_FEED_ID", UUID)
    flags = ["--events", "a, b", "--events", "c", "--api-url", "http://localhost:1/"]
    config = source_of(*flags, "--kafka", "k:1,k:2").load()
    feed = config.feeds["default"]
    assert (feed.account, feed.token.get_secret_value()) == ("default", "tp_${a}")
    assert (feed.subscription_id, feed.event_types) == (UUID, ("a", "b", "c"))
    assert feed.api_url == "http://localhost:1"
    assert config.kafka.bootstrap_servers == ("k:1", "k:2")


def test_problems_name_the_flag_or_variable(monkeypatch):
    monkeypatch.setenv("THREADPAGE_FEED_ID", "7")
    with pytest.raises(ConfigError) as raised:
        source_of("--kafka", "k", "--listen", "80", "--events", "", "--api-url", "x").load()
    assert sorted(problem.partition(":")[0] for problem in raised.value.problems) == [
        "--api-url",
        "--events",
        "--kafka",
        "--listen",
        "THREADPAGE_FEED_ID",
        "THREADPAGE_TOKEN",
    ]


def test_plans_and_the_store_need_no_token():
    source = source_of("--kafka", "k:1")
    assert list(source.load(secrets=False).feeds) == list(source.load_store().feeds) == ["default"]


def test_flags_override_the_file_and_keep_the_rest(write, tmp_path, monkeypatch):
    path = write("""
        listen: a:1
        data_dir: elsewhere
        kafka: {bootstrap_servers: "a:1", tls: true}
        accounts: {acme: {token: tp_a}}
    """)
    monkeypatch.chdir(tmp_path.parent)
    config = source_of("-c", path, "--listen", "[::]:2", "--kafka", "b:2", "--data-dir", "d").load()
    assert (config.listen, config.data_dir) == (Address("::", 2), tmp_path.parent / "d")
    assert config.kafka.bootstrap_servers == ("b:2",)
    assert config.kafka.tls is not None


@pytest.mark.parametrize("flag", ["--events", "--api-url"])
def test_flags_that_shape_a_feed_do_not_go_with_a_file(flag):
    with pytest.raises(click.UsageError, match=f"{flag} does not go with -c"):
        source_of("-c", "bridge.yaml", flag, "x")

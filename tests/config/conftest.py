from textwrap import dedent

import pytest

from bridge.config import ConfigError, load_file


@pytest.fixture(autouse=True)
def no_ambient_feed(monkeypatch):
    monkeypatch.delenv("THREADPAGE_TOKEN", raising=False)
    monkeypatch.delenv("THREADPAGE_FEED_ID", raising=False)


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "bridge.yaml"
        path.write_bytes(dedent(content).encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write):
    return lambda content, **options: load_file(write(content), **options)


@pytest.fixture
def refusal(load):
    def refusal(content, **options):
        with pytest.raises(ConfigError) as raised:
            load(content, **options)
        return raised.value

    return refusal

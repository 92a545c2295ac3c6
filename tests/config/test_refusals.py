import traceback

import pytest

from bridge.config import ConfigError, load_file
from bridge.config.document import MAX_FILE_BYTES

ACCOUNT = "accounts: {acme: {token: tp_a}}\n"
UUID = "5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d"
SECRET = "Zx81hunter"


def account(settings):
    return f"accounts: {{acme: {{token: tp_a, {settings}}}}}"


def feed(settings):
    return account(f"feeds: {{f: {{{settings}}}}}")


def kafka(settings):
    return f"{ACCOUNT}kafka: {{bootstrap_servers: 'k:1', {settings}}}"


def test_every_problem_is_listed_once_with_its_place_and_fix(refusal, tmp_path):
    error = refusal("""\
        listen: 8080
        accounts:
          acme:
            tokn: tp_a
            limits: {calls_at_once: 0}
          other:
            token: ${UNSET_TOKEN}
    """)
    file = tmp_path / "bridge.yaml"
    assert [problem.removeprefix(f"{file}:") for problem in error.problems] == [
        "1: listen: write HOST:PORT with no scheme and a port up to 65535, "
        "such as 127.0.0.1:8080 or [::1]:8080",
        "4: accounts.acme.tokn: is not a known key; did you mean token?",
        "5: accounts.acme.limits.calls_at_once: write a number of at least 1",
        "7: accounts.other.token: the environment variable UNSET_TOKEN is not set; "
        "set it, or write $${ for a literal ${",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "accounts: is missing"),
        ("accounts: {}", "accounts: is missing or empty"),
        ("- a", "write a section"),
        ("accounts: [a]", "accounts: write a section"),
        ("accounts: {acme: }", "acme.token: is missing"),
        ("accounts: {a b: {token: t}}", "write a name"),
        ("accounts: {a: {token: ''}}", "a.token: is empty"),
        ("accounts: {a: {token: $TOKEN}}", "with braces"),
        ("accounts: {a: {token: '${T:-x}'}}", "with no default"),
        ("accounts: {a: {token: Bearer tp_a}}", "HTTP header"),
        ('accounts: {a: {token: "tp_a\\r\\nX: y"}}', "HTTP header"),
        ("accounts: {a: {token: t}, b: {token: t}}", "b.token: is also a token of account a"),
        ("accounts: {a: {token: t}, b: {token: u, feeds: {f: {token: t}}}}", "f.token: is also"),
        ("accounts: {a: {token: t}, b: {token: u, feeds: {a: }}}", "also a feed of account a"),
        (ACCOUNT + f"name: {'n' * 101}", "name: write a name"),
        (ACCOUNT + "name: a\nname: b", ":3: name: is written twice, first on line 2"),
        (ACCOUNT + "name: [a]", "name: write a single value"),
        (ACCOUNT + "retention: 12:30", "retention: write a duration such as"),
        (ACCOUNT + "retention: 0s", "above zero"),
        (ACCOUNT + "kafka:", "bootstrap_servers: is missing"),
        (ACCOUNT + "kafka: {bootstrap_servers: 'ssl://k:1'}", "with no scheme"),
        (ACCOUNT + "topic: t", "check its indentation; the keys here are name, listen"),
        (ACCOUNT + "---\nname: a", "second document"),
        (ACCOUNT + "name: !!str a", "tags"),
        (ACCOUNT + "name: &a [*a]", "no anchor"),
        (ACCOUNT + "<<: a", "alias of a section"),
        (ACCOUNT + "[a]: b", "a key must be plain text"),
        ("accounts:\n\tacme:", ":2: is not valid YAML"),
        (ACCOUNT + "\N{NO-BREAK SPACE}name: a", ":2: use plain spaces"),
        (b"name: caf\xe9\n", "save it as UTF-8"),
        (account("token_file: t"), "keep one of the two"),
        (account("api_url: thread.page/api"), "starting with https://"),
        (account("api_url: 'http://thread.page/api'"), "unencrypted"),
        (account("api_url: 'https://u:p@host/'"), "remove the credentials"),
        (account("api_url: 'https://host/?a=b'"), "remove the part from ?"),
        (feed("topic: threadpage.dead-letters"), "own topics"),
        (feed("topic: threadpage_state"), "own topics"),
        (account("feeds: {f: {topic: a.b}, g: {topic: a_b}}"), "Kafka refuses"),
        (feed("event_types: []"), "event_types: is empty"),
        (feed("event_types: [a, note.*]"), "event_types[1]: write each type in full"),
        (feed("subscription_id: 7"), "a UUID"),
        (
            account(f"feeds: {{f: &f {{subscription_id: {UUID}}}, g: *f}}"),
            "g.subscription_id: is also read by feed f",
        ),
        (kafka("shards: many"), "whole number"),
        (kafka("tls: maybe"), "write true, false"),
        (kafka("tls: {ca_file: absent}"), "ca_file: names a file that cannot be read"),
        (kafka("tls: {key_password: p}"), "cert_file: is missing"),
        (kafka("sasl: {mechanism: GSSAPI}"), "'SCRAM-SHA-256'"),
        (kafka("sasl: {mechanism: PLAIN, username: u}"), "password: is missing"),
        (kafka("sasl: {mechanism: OAUTHBEARER}"), "oauth: is missing"),
    ],
)
def test_one_mistake_is_one_problem(refusal, text, expected):
    [problem] = refusal(text).problems
    assert "bridge.yaml" in problem
    assert expected in problem


@pytest.mark.parametrize(
    "line",
    [
        "tokn: {0}",
        "token_file: {0}",
        "token_file: ${{SECRET}}",
        "token: {0} {0}",
        "token: '{0}",
        'token: "{0}\\q"',
        "token: {0}: x",
        "token: *{0}",
        "token: !{0}",
        "token: @{0}",
        "token: [{0}]",
        "token: {{{0}}}",
        "token: ${{tp_{0}}}",
        "token: a${{{0}}}b",
        "token:{0}",
        "{{token:{0}}}",
        "{{token: a,{0}}}",
        "{0}: x",
        "{0}",
        "api_url: https://u:{0}@host",
        "api_url: https://host:{0}",
        "limits: {{calls_at_once: {0}}}",
        "feeds: {{tp_{0}: {{subscription_id: {0}}}}}",
    ],
)
def test_a_secret_in_the_wrong_place_is_never_repeated(refusal, monkeypatch, line):
    monkeypatch.setenv("SECRET", SECRET)
    error = refusal("accounts:\n  acme:\n    " + line.format(SECRET))
    assert SECRET not in "".join(traceback.format_exception(error))
    assert (error.__cause__, error.__context__) == (None, None)


def test_one_variable_for_two_accounts_is_seen_without_reading_it(refusal):
    error = refusal("accounts: {a: {token: '${T}'}, b: {token: '${T}'}}", secrets=False)
    assert "also a token of account a" in str(error)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"", "is empty"), (b"a\nb", "header"), (b"\xff\xfea\0", "UTF-8"), (b"a" * 65_537, "limit")],
    ids=["empty", "two lines", "utf-16", "large"],
)
def test_a_secrets_file_must_hold_one_secret(refusal, tmp_path, content, expected):
    (tmp_path / "token").write_bytes(content)
    assert expected in str(refusal("accounts: {acme: {token_file: token}}"))


def test_aliases_cannot_blow_up(refusal):
    levels = "".join(f"l{n}: &l{n} [{f'*l{n - 1}, ' * 10}]\n" for n in range(1, 12))
    assert "grows past 16 MiB" in str(refusal("l0: &l0 x\n" + levels))


def test_size_and_nesting_are_bounded(refusal):
    assert "larger than the limit" in str(refusal(b"#" * (MAX_FILE_BYTES + 1)))
    assert "deeper than 20 levels" in str(refusal("[" * 100))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: cannot be read \(No such file"):
        load_file(tmp_path / "absent.yaml")

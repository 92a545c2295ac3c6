import pytest

OLD, NEW = "whsec_" + "A" * 32, "whsec_" + "B" * 43 + "="
PRIVATE = "Zx81hunter"
OAUTH = "{token_url: 'http://login.test', client_id: a, client_secret: b}"


def endpoint(**settings):
    settings = {"url": f"https://search.test/a@{PRIVATE}", "secret": OLD} | settings
    lines = "".join(f"    {key}: {value}\n" for key, value in settings.items())
    return f"accounts: {{notes: {{token: tp_a}}}}\nendpoints:\n  search:\n{lines}"


def test_an_endpoint_is_comparable_and_prints_no_secret(load):
    text = endpoint(headers=f"{{X-Key: {PRIVATE}}}", retry_schedule="[]", rate_limit="0.5")
    search = load(text).endpoints["search"]
    assert (search.retry_schedule, search.rate_limit, search.feeds) == ((), 0.5, None)
    assert search == load(text).endpoints["search"] != load(endpoint()).endpoints["search"]
    assert PRIVATE not in repr(search)
    assert OLD not in repr(search)


def test_secrets_come_from_lists_and_files_which_an_offline_check_does_not_need(load, tmp_path):
    from_files = endpoint(
        secret="null", secret_file="keys", url="null", url_file="url", headers="{X-Key_file: key}"
    )
    assert list(load(from_files, secrets=False).endpoints) == ["search"]
    assert load(endpoint(secret="['${UNSET}', '${TOO}']"), secrets=False).endpoints
    (tmp_path / "keys").write_text(f"{NEW}\r\n\n{OLD}\n")
    (tmp_path / "url").write_text(f"https://search.test/a@{PRIVATE}\n")
    (tmp_path / "key").write_text("k\n")
    inline = endpoint(secret=f"[{NEW}, {OLD}]", headers="{X-Key: k}")
    assert load(from_files).endpoints == load(inline).endpoints


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"url": f"localhost:3000/{PRIVATE}"}, "url: write a whole URL"),
        ({"url": f"https://me:{PRIVATE}@a.test"}, "url: remove the credentials"),
        ({"secret": "null"}, "secret: has no value"),
        ({"secret": "[]"}, "secret: give one whsec_"),
        ({"secret": f"whsec_{PRIVATE}"}, "24 to 64 random bytes"),
        ({"secret": "A" * 32}, "write whsec_"),
        ({"feeds": "[note]"}, "feeds[0]: is not a configured feed; did you mean notes?"),
        ({"event_types": "[]"}, "event_types: is empty"),
        ({"filter": "a == 1"}, "not valid JMESPath near character 6"),
        ({"filter": "a[?lenght(b)]"}, "did you mean length()?"),
        ({"filter": "a || contains(b)"}, "give contains() 2 arguments, not 1"),
        ({"filter": "a[::0]"}, "step of 0"),
        ({"filter": "(" * 2000 + "a" + ")" * 2000}, "nested too deeply"),
        ({"concurrency": 1001}, "from 1 to 1,000"),
        ({"rate_limit": "nan"}, "rate_limit: write a number"),
        ({"retry_schedule": [1] * 101}, "keep at most 100"),
        ({"headers": "{Content-Length: 1}"}, "that the gateway controls"),
        ({"headers": "{'a b': 1}"}, "write a header's name"),
        ({"headers": "{a: 1, A: 2}"}, "written twice"),
        ({"headers": f'{{a: "{PRIVATE}\\r\\nb: c"}}'}, "no line break"),
        ({"headers": "{authorization: a}", "oauth": OAUTH}, "is set by oauth"),
        ({"url": "http://a.test", "tls": "{}"}, "tls: has no effect"),
        ({"tls": "false"}, "tls: write a section"),
    ],
)
def test_a_bad_setting_is_refused_with_its_remedy(refusal, settings, expected):
    (problem,) = refusal(endpoint(**settings)).problems
    assert expected in problem
    assert PRIVATE not in problem


def test_unencrypted_urls_beyond_loopback_earn_a_caution(load):
    assert not list(load(endpoint(url="http://localhost:3000")).cautions())
    assert len(list(load(endpoint(url="http://search.test", oauth=OAUTH)).cautions())) == 2

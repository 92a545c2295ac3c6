"""`accounts_dir`: what a customer's file may say, and which version of it runs."""

import os
import shutil
from copy import copy
from ipaddress import ip_network
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.config import Source, folder
from bridge.config.accounts_dir import AccountsDir
from bridge.config.roster import Trace
from bridge.events import Message, fingerprint, source_of
from bridge.filters import Filter
from tests.runtime.test_reload import mount

SECRET = "whsec_" + "A" * 32
HOOK = {"url": "https://hooks.example", "secret": SECRET}


class Site:
    """A main file and its folder, followed as a replica follows them."""

    def __init__(self, root, **main):
        self.root, self.folder = root, root / "accounts"
        self.folder.mkdir()
        self.main = {"accounts_dir": "accounts"} | main

    def put(self, name, **settings):
        settings = {"token": f"tp_{name}", "endpoints": {"hooks": HOOK}} | settings
        text = yaml.safe_dump({key: value for key, value in settings.items() if value is not ...})
        (self.folder / f"{name}.yaml").write_text(text)

    def load_main(self):
        (path := self.root / "bridge.yaml").write_text(yaml.safe_dump(self.main))
        return Source(path).load_main()

    def start(self, **stored):
        """Each keyword is a token, with the account that has stored it."""
        self.accounts = AccountsDir(main := self.load_main())
        traces = {name: Trace(frozenset([fingerprint(token)])) for token, name in stored.items()}
        self.accounts.start(main, traces)
        return self.accounts.config

    def settle(self, **news):
        self.accounts.update(**news)
        self.accounts.update()
        return self.accounts.config


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def token_of(config, feed):
    return config.feeds[feed].token.get_secret_value()


def test_each_customer_has_names_and_feeds_of_its_own_on_the_main_files_terms(site):
    site.main |= {"api_url": "https://api.example", "customer_destinations": ["10.8.0.0/16"]}
    site.put("ann")
    reader = {"token": "r" * 16, "feeds": ["new"]}
    site.put("bob", feeds={"new": {}, "old": {}}, readers={"script": reader})
    config = site.start()
    assert list(config.feeds) == ["ann", "bob:new", "bob:old"]
    assert {name: (each.customer, each.feeds) for name, each in config.endpoints.items()} == {
        "ann:hooks": ("ann", ("ann",)),
        "bob:hooks": ("bob", ("bob:new", "bob:old")),
    }
    assert config.readers["bob:script"].feeds == ("bob:new",)
    assert config.feeds["ann"].api_url == "https://api.example"
    assert config.endpoints["ann:hooks"].destinations == (ip_network("10.8.0.0/16"),)
    assert config.endpoints["ann:hooks"].proxy.get_secret_value() == "direct"
    site.main["proxy"] = "http://proxy.example:3128"
    config = site.settle(main=site.load_main())
    assert config.endpoints["ann:hooks"].proxy == config.feeds["ann"].proxy == config.proxy


OAUTH = {"token_url": "https://id.example", "client_id": "a", "client_secret": "b"}


def hook(**settings):
    return {"endpoints": {"hooks": HOOK | settings}}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"api_url": "https://a.example"}, "api_url: can be set only in the main file"),
        ({"limits": {"calls_at_once": 50}}, "limits: can be set only"),
        ({"feeds": {"a": {"topic": "other"}}}, "topic: can be set only"),
        (hook(proxy="direct"), "proxy: can be set only"),
        (hook(oauth=OAUTH | {"proxy_file": "bob.proxy"}), "proxy_file: can be set only"),
        (hook(kind="agent_request"), "only the main file can have an agent_request"),
        (hook(customer="ann"), "customer: is not a known key"),
        (hook(destinations=["10.0.0.0/8"]), "destinations: is not a known key"),
        (hook(feeds=["ann"]), "is not a configured feed"),
        (hook(feeds=["ann:ann"]), "is not a configured feed"),
        (hook(feeds=None), "feeds: has no value"),
        (hook(headers={"X-Key": "${HOME}"}), "is not read from the environment"),
        (hook(headers={"X-Key_file": "ann.yaml"}), "must name a file of this account"),
        (hook(headers={"X-Key_file": "ann.token"}), "must name a file of this account"),
        (hook(headers={"X-Key_file": "bob.x.token"}), "must name a file of this account"),
        (hook(headers={"X-Key_file": "bob/../ann.token"}), "must name a file of this account"),
        (hook(headers={"X-Key_file": "../bridge.yaml"}), "must name a file of this account"),
        (hook(tls={"ca_file": "../bridge.yaml"}), "must name a file of this account"),
        (hook(headers={"X-Key_file": "bob.link"}), "leads out of accounts_dir"),
        (hook(headers={"X-Key_file": "bob.pipe"}), "it is not a plain file"),
        (hook(concurrency=33), "write at most 32"),
        (hook(timeout="2m"), "write at most 60s"),
        (hook(filter="[@, @][] | [@, @][]"), "may take too long"),
        (hook(event_types=["bridge.content.*"]), "set mirror_notes: true"),
        (hook(headers={"X-Key": "k" * 200_000}), "larger than the limit"),
        ({"endpoints": {f"e{n}": HOOK for n in range(11)}}, "keep at most 10"),
        ({"token": ..., "token_file": "bob.token"}, "names a file that cannot be read"),
    ],
)
def test_a_file_that_oversteps_stops_only_itself(site, settings, problem):
    for name in "ann.token", "bob.x.token":
        (site.folder / name).write_text("tp_private")
    (site.folder / "bob.link").symlink_to("../bridge.yaml")
    os.mkfifo(site.folder / "bob.pipe")
    site.put("ann")
    site.put("bob", **settings)
    config = site.start()
    assert list(config.customers) == ["ann"]
    assert problem in config.refused["bob"]


def test_values_stay_text_and_own_files_are_followed(site):
    site.put("ann", token=..., token_file="ann.token", **hook(headers={"X-Key": "a ${HOME}"}))
    assert "ann" in site.start().refused
    for token in "tp_first", "tp_second":
        (site.folder / "ann.token").write_text(f"\ufeff{token}\r\n")
        config = site.settle()
        assert (token_of(config, "ann"), config.refused) == (token, {})
    assert config.endpoints["ann:hooks"].headers["X-Key"].get_secret_value() == "a ${HOME}"


def test_a_name_that_cannot_be_an_accounts_is_refused(site):
    site.main["accounts"] = {"ours": {"token": "tp_main", "feeds": {"feed": {}}}}
    for name in "ours", "feed", "mirror", "a b", "c\nd", "twice", "fine", ".draft":
        site.put(name, token=f"tp_{len(name)}{name[0]}")
    shutil.copy(site.folder / "twice.yaml", site.folder / "twice.yml")
    site.put("copy", token="tp_main")
    (site.folder / "fine.yaml").rename(site.folder / "fine.YAML")
    config = site.start()
    assert list(config.customers) == ["fine"]
    assert set(config.refused) == {"ours", "feed", "mirror", "a?b", "c?d", "twice", "copy"}


def test_a_running_replica_keeps_the_last_good_version_and_touches_no_other(site):
    site.put("ann")
    site.put("bob")
    before = site.start()
    site.put("bob", tokn="x")
    config = site.settle()
    assert "did you mean token?" in config.refused["bob"]
    assert config.endpoints["bob:hooks"] is before.endpoints["bob:hooks"]
    site.put("bob", token="tp_new")
    config = site.settle()
    assert (token_of(config, "bob"), config.refused) == ("tp_new", {})
    assert config.feeds["ann"] is before.feeds["ann"]
    assert site.settle() is config


def test_a_repeated_token_stays_with_the_account_that_has_stored_it(site):
    site.put("ann", token="tp_bob")
    site.put("bob")
    assert set(site.start().refused) == {"ann", "bob"}
    config = site.start(tp_bob="bob")
    assert list(config.customers) == ["bob"]
    assert "repeats a token of account bob" in config.refused["ann"]
    (site.folder / "bob.yaml").unlink()
    assert "`threadpage-bridge accounts erase bob`" in site.settle().refused["ann"]
    assert list(site.settle(stored={}).customers) == ["ann"]


@pytest.mark.parametrize(
    "destination",
    [hook(url="https://new.example"), {"readers": {"script": {"token": "r" * 16}}}],
)
def test_a_new_token_with_a_new_destination_gets_nothing_stored_under_the_name(site, destination):
    def stored(token, has_read=True):
        urls = frozenset([fingerprint(HOOK["url"])])
        return {"ann": Trace(frozenset([fingerprint(token)]), urls, has_read)}

    site.put("ann")
    site.put("bob")
    site.start(tp_ann="ann")
    (site.folder / "ann.yaml").unlink()
    site.settle()
    site.put("ann", token="tp_other", **destination)
    for config in site.settle(), site.settle(stored=stored("tp_ann")), site.start(tp_ann="ann"):
        assert "ann" not in config.customers
        assert "`threadpage-bridge accounts erase ann`" in config.refused["ann"]

    site.put("ann", token="tp_other")  # a new token alone
    assert site.settle(stored=stored("tp_ann")).refused == {}
    site.put("ann", token="tp_other", **destination)  # which has yet to read the feed
    assert "ann" in site.settle().refused
    assert site.settle(stored=stored("tp_other")).refused == {}

    site.put("ann", token="tp_third", **hook(url="https://third.example"))
    assert "ann" in site.settle().refused
    assert site.settle(stored=stored("tp_other", has_read=False)).refused == {}


def test_a_repeated_reader_token_opens_neither_reader_and_stops_no_feed(site):
    for name in "ann", "bob":
        site.put(name, readers={"script": {"token": "r" * 16}})
    config = site.start()
    assert (list(config.feeds), config.readers) == (["ann", "bob"], {})
    site.put("bob")
    config = site.settle()
    assert (list(config.readers), config.refused) == (["ann:script"], {})


@pytest.mark.parametrize("mishap", [shutil.rmtree, lambda path: (path / "ann.yaml").unlink()])
def test_a_folder_that_is_gone_or_empty_is_a_fault_and_nobody_leaves(site, mishap):
    assert site.start().folder_fault is None  # a new installation has no customer yet
    site.put("ann")
    site.settle()
    mishap(site.folder)
    config = site.settle()
    assert (list(config.customers), "accounts_dir" in config.folder_fault) == (["ann"], True)
    assert copy(site).start(tp_ann="ann").folder_fault
    site.folder.mkdir(exist_ok=True)
    (site.folder / "EMPTY").touch()
    config = site.settle()
    assert (config.customers, config.folder_fault) == ({}, None)


def test_a_swap_of_the_whole_volume_parses_only_what_changed(site, monkeypatch):
    files = {f"c{n}.yaml": f"token: tp_{n}" for n in range(50)}
    mount(site.folder, "..1", files)
    site.start()
    parsed, read = [], folder.read_customer
    monkeypatch.setattr(
        folder, "read_customer", lambda *a, **k: parsed.append(a[0].name) or read(*a, **k)
    )
    mount(site.folder, "..2", files | {"c7.yaml": "token: tp_new"})
    assert token_of(site.settle(), "c7") == "tp_new"
    assert parsed == ["c7.yaml"]


NAMES = st.sampled_from(["ann", "bob", "cy"])
EDITS = st.one_of(
    st.tuples(
        st.just("write"),
        NAMES,
        NAMES,  # whose token
        st.lists(st.sampled_from(["notes", "ann", "bob"]), max_size=2, unique=True),
        st.sampled_from([..., ..., None, ["notes"], ["ann"], ["bob:notes"]]),
    ),
    st.tuples(st.sampled_from(["move", "copy", "swap"]), NAMES, NAMES),
    st.tuples(st.sampled_from(["remove", "break"]), NAMES),
    st.tuples(st.sampled_from(["poll", "settle", "restart"])),
)


def apply(site, edit):
    def path(name):
        return site.folder / f"{name}.yaml"

    match edit:
        case "write", name, owner, feeds, chosen:
            endpoint = {"url": f"https://{name}.example"} | (
                {} if chosen is ... else {"feeds": chosen}
            )
            feeds = {feed: {} for feed in feeds} or ...
            site.put(name, token=f"tp_{owner}", feeds=feeds, **hook(**endpoint))
        case "move", old, new if path(old).exists():
            path(old).rename(path(new))
        case "copy", old, new if path(old).exists():
            path(new).write_text(path(old).read_text())
        case "swap", one, other if path(one).exists() and path(other).exists():
            texts = path(one).read_text(), path(other).read_text()
            path(other).write_text(texts[0])
            path(one).write_text(texts[1])
        case "remove", name:
            path(name).unlink(missing_ok=True)
        case "break", name:
            path(name).write_text("token: [")


@settings(max_examples=150)
@given(st.lists(EDITS, min_size=3, max_size=20))
def test_no_sequence_of_edits_sends_an_event_to_another_customer(edits):
    """Each person's token was first stored by the account of their name, and nobody is erased."""
    with TemporaryDirectory() as root:
        site, stored = Site(Path(root)), {f"tp_{name}": name for name in ("ann", "bob", "cy")}
        for name in stored.values():
            site.put(name)
        config, log = site.start(**stored), set()
        for edit in [("poll",), *edits, ("settle",)]:
            apply(site, edit)
            if edit == ("restart",):
                config = site.start(**stored)
            elif edit[0] in ("poll", "settle"):
                site.accounts.update()
                config = site.settle() if edit == ("settle",) else site.accounts.config
            log |= {(f.name, f.account, token_of(config, f.name)) for f in config.feeds.values()}
            for name, endpoint in config.endpoints.items():
                takes = Filter(endpoint, is_former=lambda feed: True).takes
                for feed, account, token in log:
                    source = source_of(feed).decode()
                    message = Message(
                        "id", "note.created", source, None, None, 0.0, account=account
                    )
                    assert not takes(message) or name == f"{stored[token]}:hooks"

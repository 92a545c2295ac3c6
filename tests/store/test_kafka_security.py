"""The store against a broker that demands certificates, passwords, tokens and rights."""

import time

import pytest
import trustme

from bridge.store.kafka import diagnose, open_store
from bridge.store.seam import Refused, StoreError
from dev.secure_kafka import USERNAME
from tests.harness import ids, until
from tests.store.kafka_site import WITH_PASSWORD, WRONG
from tests.store.ownership_support import FakeHost, running

pytestmark = pytest.mark.xdist_group("secure_kafka")


@pytest.mark.parametrize("listener", ["TLS", "MUTUAL-TLS", *WITH_PASSWORD, "OAUTHBEARER"])
async def test_each_way_to_connect_commits_and_reads_with_only_the_planned_rights(site, listener):
    config = site.config(listener)
    await site.grant_planned_rights(config)

    await site.round_trip(config)


async def test_the_planned_topics_and_rights_suffice_without_the_right_to_create(site):
    config = site.config("PLAIN", create_topics=False)
    assert not any("Create" in acl.operations for acl in site.plan(config).acls)
    site.create_planned_topics(config)
    await site.grant_planned_rights(config)

    await site.round_trip(config)


@pytest.mark.parametrize(
    ("suffix", "operation"),
    [
        ("events", "Create"),
        ("events", "DescribeConfigs"),
        ("events", "Write"),
        ("events", "Read"),
        ("shard-", "Write"),
        ("layout", "Write"),
    ],
)
async def test_a_missing_right_is_refused_with_its_resource_and_the_remedy(site, suffix, operation):
    config, resource = site.config("PLAIN"), f"{site.name}.{suffix}"
    await site.grant_planned_rights(config, but=(resource, operation))

    message = await site.failure(config)

    assert resource in message
    assert "kafka plan" in message


async def test_a_forbidden_topic_is_refused(site):
    config = site.config("PLAIN")
    await site.grant_planned_rights(config)

    async with open_store(site.name, config) as store:
        with pytest.raises(Refused, match=r"payroll.*kafka plan"):
            await store.topic("payroll")


async def test_an_open_shard_outlives_the_token_that_it_connected_with(site):
    config = site.config("OAUTHBEARER")
    await site.grant_planned_rights(config)
    site.issuer.lifetimes = [4]

    async with open_store(site.name, config) as store, store.open_shard(0) as shard:
        await store.topic(site.events)
        await until(lambda: time.time() > site.issuer.expiries[0])
        await site.assert_read_back(store, await site.write(shard))

    assert len(site.issuer.expiries) == 2


async def test_a_token_that_the_broker_rejects_is_not_used_again(site):
    config = site.config("OAUTHBEARER")
    await site.grant_planned_rights(config)
    site.issuer.lifetimes = [-60]

    async with open_store(site.name, config) as store:
        with pytest.raises(Refused, match="rejected the credentials"):
            await store.prepare()
        await store.prepare()

    assert len(site.issuer.expiries) == 2


@pytest.mark.parametrize(
    ("listener", "setting"),
    [
        *((mechanism, "kafka.sasl") for mechanism in WITH_PASSWORD),
        ("OAUTHBEARER", "client_secret"),
        ("MUTUAL-TLS", "key_password"),
    ],
)
async def test_a_wrong_secret_is_refused_and_not_repeated(site, listener, setting):
    assert setting in await site.failure(site.config(listener, WRONG))


async def test_a_mechanism_that_the_broker_does_not_offer_is_named(site):
    sasl = {"mechanism": "SCRAM-SHA-512", "username": USERNAME, "password": site.broker.password}

    assert "kafka.sasl.mechanism" in await site.failure(site.config("PLAIN", sasl=sasl))


async def test_a_broker_signed_by_an_unknown_authority_is_refused(site):
    message = await site.failure(site.config("PLAIN", tls=site.trusting(trustme.CA())))

    assert "not trusted" in message
    assert "kafka.tls.ca_file" in message


async def test_a_broker_certified_for_another_name_is_refused(site):
    assert "not valid for 'localhost'" in await site.failure(site.config("PLAIN", host="localhost"))


@pytest.mark.parametrize("mistake", ["no TLS", "no certificate", "unknown certificate"])
async def test_a_connection_that_the_broker_drops_points_to_the_tls_settings(site, mistake):
    tls = {
        "no TLS": None,
        "no certificate": site.trusting(site.broker.ca),
        "unknown certificate": site.certified_by(trustme.CA(), site.broker.password),
    }[mistake]

    assert "kafka.tls" in await site.failure(site.config("MUTUAL-TLS", tls=tls), StoreError)


async def test_a_forbidden_topic_stops_only_its_feed_in_a_whole_gateway(site, rig):
    config, forbidden = site.config("PLAIN"), f"{site.name}.forbidden"
    await site.grant_planned_rights(config, but=(forbidden, "Write"), topics=[forbidden])
    rig.bootstrap = site.broker.bootstrap
    async with rig.running({"notes": {}, "bad": {"topic": forbidden}}, kafka=config) as gateway:
        sent = rig.account.emit(1_000)
        await gateway.in_state("blocked", feed="bad")
        sent += rig.account.emit(10)
        assert ids(await rig.published(1_010)) == sent
        await gateway.in_state("running")


async def test_the_planned_rights_suffice_to_own_shards(site):
    config = site.config("PLAIN")
    await site.grant_planned_rights(config)
    async with open_store(site.name, config) as store:
        await store.prepare()
        ownership, host = store.ownership("a"), FakeHost()
        async with running(ownership, host):
            await until(lambda: host.owned == {0})
            assert {each.level for each in await diagnose(site.name, config, [])} <= {
                "ok",
                "warning",
            }


async def test_a_missing_right_to_the_group_is_named_by_check_and_by_joining(site, monkeypatch):
    monkeypatch.setattr("bridge.store.kafka.ownership._NEW_SECONDS", 0)
    config = site.config("PLAIN")
    await site.grant_planned_rights(config, but=(site.name, "Read"))
    async with open_store(site.name, config) as store:
        await store.prepare()
        with pytest.raises(Refused, match="grant Read on the group") as refusal:
            await store.ownership("a").run(host := FakeHost())
    assert not host.owned | host.stopped  # or it would count as having run, and wait for ever
    findings = await diagnose(site.name, config, [])
    assert [each.message for each in findings if each.level == "error"] == [str(refusal.value)]

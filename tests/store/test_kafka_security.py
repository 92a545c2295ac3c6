"""The store against a broker that demands certificates, passwords, tokens and rights."""

import base64
import json
import time
import traceback
from contextlib import aclosing

import pytest
import trustme
from aiohttp import web
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from bridge.config import KafkaConfig
from bridge.events import Record
from bridge.store.kafka import diagnose, open_store
from bridge.store.kafka.plan import plan
from bridge.store.scan import scan
from bridge.store.seam import Partition, Refused, StoreError
from bridge.topics import OwnTopics
from dev.secure_kafka import PRINCIPAL, USERNAME, pkcs8
from tests.harness import ids, until
from tests.store.ownership_support import FakeHost, running

pytestmark = pytest.mark.xdist_group("secure_kafka")

WITH_PASSWORD = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
WRONG = "not-the-right-secret"
RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactionalId": ResourceType.TRANSACTIONAL_ID,
}
PATTERNS = {"literal": ResourcePatternType.LITERAL, "prefix": ResourcePatternType.PREFIXED}
OPERATIONS = {each.name.title().replace("_", ""): each for each in AclOperation}


def base64url(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


class Issuer:
    """A token endpoint for one client. Tokens last an hour, or as `lifetimes` says in turn."""

    def __init__(self, secret):
        self.lifetimes = []
        self.expiries = []
        self._credentials = base64.b64encode(f"{USERNAME}:{secret}".encode()).decode()

    async def grant(self, request):
        if request.headers["Authorization"] != f"Basic {self._credentials}":
            return web.json_response({"error": "invalid_client"}, status=401)
        if dict(await request.post()) != {"grant_type": "client_credentials", "scope": "kafka"}:
            return web.json_response({"error": "invalid_request"}, status=400)
        lifetime = self.lifetimes.pop(0) if self.lifetimes else 3600
        self.expiries.append(time.time() + lifetime)
        claims = {"sub": USERNAME, "exp": self.expiries[-1]}
        token = f"{base64url({'alg': 'none'})}.{base64url(claims)}."
        return web.json_response({"access_token": token, "expires_in": max(lifetime, 1)})


class Site:
    """One gateway's credentials, and the super user who sets up the broker for it."""

    def __init__(self, broker, name, folder, issuer, token_url):
        self.broker = broker
        self.name = name
        self.folder = folder
        self.issuer = issuer
        self.events = f"{name}.events"
        self._token_url = token_url
        self._admin = AdminClient({"bootstrap.servers": broker.bootstrap})

    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def trusting(self, ca):
        return {"ca_file": self.file(f"ca-{id(ca)}.pem", ca.cert_pem.bytes())}

    def certified_by(self, ca, key_password):
        certificate = ca.issue_cert("gateway.example", common_name=USERNAME)
        return self.trusting(self.broker.ca) | {
            "cert_file": self.file(f"cert-{id(ca)}.pem", certificate.cert_chain_pems[0].bytes()),
            "key_file": self.file(f"key-{id(ca)}.pem", pkcs8(certificate, self.broker.password)),
            "key_password": key_password,
        }

    def config(self, listener, secret=None, host="127.0.0.1", **overrides):
        secret = secret or self.broker.password
        settings = {
            "bootstrap_servers": f"{host}:{self.broker.listener_ports[listener]}",
            "shards": 1,
            "partitions": 1,
            "tls": None if listener == "SCRAM-SHA-256" else self.trusting(self.broker.ca),
        }
        if listener == "MUTUAL-TLS":
            settings["tls"] = self.certified_by(self.broker.ca, secret)
        elif listener == "OAUTHBEARER":
            client = {"client_id": USERNAME, "client_secret": secret, "scope": "kafka"}
            oauth = client | {"token_url": self._token_url}
            settings["sasl"] = {"mechanism": listener, "oauth": oauth}
        elif listener in WITH_PASSWORD:
            settings["sasl"] = {"mechanism": listener, "username": USERNAME, "password": secret}
        return KafkaConfig.model_validate(settings | overrides)

    def plan(self, config, topics=()):
        return plan(self.name, config, [self.events, *topics], brokers=1)

    def create_planned_topics(self, config):
        topics = [
            NewTopic(topic.name, topic.partitions, topic.replication_factor, config=topic.settings)
            for topic in self.plan(config).topics
        ]
        for future in self._admin.create_topics(topics).values():
            future.result(30)

    async def grant_planned_rights(self, config, but=None, topics=()):
        """`but` is a resource's name and the one operation on it to withhold."""
        rights = [
            (
                *(RESOURCES[acl.resource], acl.name, PATTERNS[acl.pattern]),
                *(PRINCIPAL, "*", OPERATIONS[operation], AclPermissionType.ALLOW),
            )
            for acl in self.plan(config, topics).acls
            for operation in acl.operations
            if (acl.name, operation) != but
        ]
        group = ResourceType.GROUP, self.name, PATTERNS["literal"], PRINCIPAL, "*"
        if but == (self.name, "Read"):  # it may still look at the group
            rights.append((*group, AclOperation.DESCRIBE, AclPermissionType.ALLOW))
        for future in self._admin.create_acls([AclBinding(*each) for each in rights]).values():
            future.result(30)
        await until(lambda: self._admin.describe_acls(AclBindingFilter(*rights[-1])).result(30))

    async def write(self, shard):
        topics = [*OwnTopics(self.name).always, self.events]
        await shard.commit({Partition(topic, 0): [Record(b"key", b"value")] for topic in topics})
        return topics

    async def assert_read_back(self, store, topics):
        for topic in topics:
            async with aclosing(scan(store.log, await store.log.extents(topic))) as chunks:
                values = [entry.value async for chunk in chunks for entry in chunk.entries]
            assert values.count(b"value") == 1

    async def round_trip(self, config):
        async with open_store(self.name, config) as store:
            await store.prepare()
            async with store.open_shard(0) as shard:
                await self.assert_read_back(store, await self.write(shard))

    async def failure(self, config, kind=Refused):
        """The message of the error that a round trip ends in, which holds no secret."""
        with pytest.raises(kind) as caught:
            await self.round_trip(config)
        logged = "".join(traceback.format_exception(caught.value))
        assert WRONG not in logged
        assert self.broker.password not in logged
        return str(caught.value)


@pytest.fixture
async def site(secure_kafka, name, tmp_path, aiohttp_server):
    issuer, app = Issuer(secure_kafka.password), web.Application()
    app.router.add_post("/token", issuer.grant)
    server = await aiohttp_server(app)
    return Site(secure_kafka, name, tmp_path, issuer, str(server.make_url("/token")))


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

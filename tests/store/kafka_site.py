"""One gateway's credentials, topics and rights on the secure broker."""

import base64
import json
import time
import traceback
from contextlib import aclosing

import pytest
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
from bridge.store.kafka import open_store
from bridge.store.kafka.plan import plan
from bridge.store.scan import scan
from bridge.store.seam import Partition, Refused
from bridge.topics import OwnTopics
from dev.secure_kafka import AWS_REGION, PRINCIPAL, USERNAME, pkcs8
from tests.harness import until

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
        elif listener in ("OAUTHBEARER", "CONFLUENT"):
            client = {"client_id": USERNAME, "client_secret": secret, "scope": "kafka"}
            oauth = client | {"token_url": self._token_url} | overrides.pop("oauth", {})
            settings["sasl"] = {"mechanism": "OAUTHBEARER", "oauth": oauth}
        elif listener in WITH_PASSWORD:
            settings["sasl"] = {"mechanism": listener, "username": USERNAME, "password": secret}
        elif listener == "SHORT-SESSIONS":
            sasl = {"mechanism": "PLAIN", "username": overrides.pop("user", USERNAME)}
            settings |= {"sasl": sasl | {"password": secret}, "tls": None}
        elif listener == "MSK-IAM":
            settings["sasl"] = {"mechanism": "AWS_MSK_IAM", "region": AWS_REGION}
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

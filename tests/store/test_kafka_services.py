"""The gateway with default settings on a real broker that imitates each managed service."""

import asyncio
import os
import ssl
import struct
import sys
import time

import pytest
from aiokafka.protocol.admin import ApiVersionResponse_v0
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String
from click.testing import CliRunner
from structlog.testing import capture_logs

from bridge.cli import main
from bridge.config import Tls
from bridge.events import Record
from bridge.store.kafka import diagnose, open_store
from bridge.store.seam import Partition, Refused, Unavailable
from dev.proxy import Api
from dev.secure_kafka import SHORT_SESSION_SECONDS, THROTTLED_USERNAME
from tests.harness import ids, until
from tests.kafka_admin import Admin
from tests.store.kafka_site import WRONG
from tests.store.support import config_for, keys_of, records

pytestmark = pytest.mark.xdist_group("secure_kafka")

WITH_RULES = ["confluent-cloud", "msk-express", "msk-serverless"]
EXTENSIONS = {"logicalCluster": "lkc-test", "identityPoolId": "pool-test"}
QUOTA = 102_400
TEXT = String("utf-8")


def warnings_in(logs):
    return [each["event"] for each in logs if each["log_level"] == "warning"]


@pytest.fixture
def secure_rig(rig, secure_kafka):
    rig.bootstrap = secure_kafka.bootstrap
    return rig


@pytest.mark.parametrize("service", WITH_RULES)
async def test_a_gateway_runs_with_the_topic_settings_that_a_service_allows(secure_rig, service):
    rig = secure_rig
    rig.name = f"{service}-{rig.name}"
    with capture_logs() as logs:
        async with rig.running():
            sent = rig.account.emit(3)
            assert ids(await rig.published(3)) == sent

    settings = Admin(rig).settings("state")
    assert settings["cleanup.policy"] == "compact"
    [warning] = [each for each in warnings_in(logs) if f"for the topic {rig.name}.state" in each]
    assert "unclean.leader.election.enable" in warning
    assert ("segment.bytes" in warning) == (settings["segment.bytes"] != "52428800")
    assert ("segment.bytes" in warning) == (service != "confluent-cloud")


@pytest.mark.parametrize("service", WITH_RULES)
async def test_the_plan_for_a_service_is_accepted_as_printed(secure_rig, service):
    rig = secure_rig
    rig.name = f"{service}-{rig.name}"
    file = rig.write_config({"notes": {"mirror_notes": True}})
    printed = CliRunner().invoke(main, ["kafka", "plan", "-c", str(file), "--service", service])
    topics = {}
    for line in printed.stdout.split("\n\n")[0].splitlines()[1:]:
        if "=" in line:
            topics[next(reversed(topics))].update([line.strip().split("=")])
        else:
            topics[line.split(":")[0].strip()] = {}

    operator = Admin(rig)
    for topic, settings in topics.items():
        await operator.create(topic, settings)

    assert {f"{rig.name}.{each}" for each in ("state", "content", "history")} < topics.keys()
    bounded = "max.compaction.lag.ms" in topics[f"{rig.name}.content"]
    assert bounded == (service != "msk-serverless")


async def test_unclean_elections_are_off_where_the_brokers_default_is_on(secure_kafka, name):
    async with open_store(name, config_for(secure_kafka)) as store:
        await store.topic(f"{name}.events")

    settings = Admin(secure_kafka).settings(f"{name}.events")
    assert settings["unclean.leader.election.enable"] == "false"


async def test_check_says_which_settings_will_be_left_out_and_creates_nothing(secure_kafka, name):
    name = f"msk-serverless-{name}"

    findings = await diagnose(name, config_for(secure_kafka), [])

    assert {finding.level for finding in findings} == {"ok", "warning"}
    assert "segment.bytes" in findings[1].message
    assert not [topic for topic in Admin(secure_kafka).topics() if name in topic]


async def test_a_cluster_that_refuses_compaction_is_refused_in_its_own_words(secure_kafka, name):
    async with open_store(f"no-compaction-{name}", config_for(secure_kafka)) as store:
        with pytest.raises(Refused, match=r"state .*This cluster compacts no topic"):
            await store.prepare()


@pytest.mark.parametrize(
    ("missing", "warning"),
    [
        (["min.insync.replicas", "unclean.leader.election.enable"], "min.insync.replicas"),
        (["max.message.bytes", "segment.bytes", "retention.ms", "cleanup.policy"], "cleanup"),
    ],
    ids=["as on Redpanda", "others"],
)
async def test_a_gateway_runs_where_topics_report_fewer_settings(
    kafka_rig, proxy, missing, warning
):
    def rename(answer):
        for key in missing:
            answer = answer.replace(TEXT.encode(key), TEXT.encode(key.upper()))
        return answer

    proxy.rewrites[Api.DESCRIBE_CONFIGS] = rename
    with capture_logs() as logs:
        async with kafka_rig.running(kafka=config_for(proxy)):
            sent = kafka_rig.account.emit(3)
            assert ids(await kafka_rig.published(3)) == sent

    assert [each for each in warnings_in(logs) if "does not report" in each and warning in each]


def offering(change):
    """Rewrites the first answer on a connection, which lists the versions of each request."""

    def rewrite(answer):
        offered = ApiVersionResponse_v0.decode(answer[8:]).api_versions
        body = (
            answer[4:8] + ApiVersionResponse_v0(0, [*filter(None, map(change, offered))]).encode()
        )
        return struct.pack(">i", len(body)) + body

    return rewrite


async def test_a_service_without_transactions_is_refused_at_once(proxy, name):
    """As Event Hubs' standard tier is."""
    absent = (Api.INIT_PRODUCER_ID, Api.ADD_PARTITIONS_TO_TXN, Api.END_TXN)
    proxy.rewrites[Api.API_VERSIONS] = offering(lambda row: row[0] not in absent and row)

    findings = await diagnose(name, config_for(proxy), [])
    async with open_store(name, config_for(proxy)) as store:
        with pytest.raises(Refused, match="a service with Kafka's transactions"):
            await store.prepare()

    assert [each for each in findings if each.level == "error" and "transactions" in each.message]


async def test_a_service_without_topic_ids_is_used_without_them(kafka, proxy, name):
    events = f"{name}.events"
    proxy.rewrites[Api.API_VERSIONS] = offering(
        lambda row: (*row[:2], 7) if row[0] == Api.METADATA else row
    )

    async with (
        open_store(name, config_for(proxy)) as without,
        open_store(name, config_for(kafka)) as usual,
    ):
        assert (await without.topic(events)).id == ""
        assert await without.topic_ids([events, f"{name}.absent"]) == {events: ""}
        assert (known := (await usual.topic(events)).id)
        assert await usual.topic_ids([events, f"{name}.absent"]) == {events: known}


@pytest.mark.parametrize("create", [True, False])
async def test_without_its_topic_or_the_rights_to_it_only_history_is_lost(site, create):
    config = site.config("PLAIN", create_topics=create)
    site.create_planned_topics(config)
    history = f"{site.name}.history"
    await site.grant_planned_rights(config, topics=[] if create else [history])

    async with open_store(site.name, config, history=60) as store:
        await store.prepare()
        with pytest.raises(Refused, match=r"no history.*kafka plan.*`history: off`"):
            await store.topic(history)
    findings = await diagnose(site.name, config, [], history=60)

    assert [each.level for each in findings if history in each.message] == ["warning"]
    assert "error" not in {each.level for each in findings}


async def test_topics_keep_history_and_old_text_for_a_bounded_time(kafka, name, operator):
    await operator.create(f"{name}.notes", {"cleanup.policy": "compact"})
    async with open_store(name, config_for(kafka), history=3600) as store:
        assert (await store.topic(f"{name}.history")).retention == 3600
        assert (await store.topic(f"{name}.content")).retention == 7 * 86_400

    findings = await diagnose(name, config_for(kafka), [f"{name}.notes"], history=60)

    text, history = (each.message for each in findings if each.level != "ok")
    assert "set max.compaction.lag.ms=604800000" in text
    assert "set retention.ms=60000" in history


async def test_connections_share_one_tls_context_until_its_file_changes(site, monkeypatch):
    built, build = [], ssl.create_default_context
    config = site.config("PLAIN")
    await site.grant_planned_rights(config)

    def counted(*arguments, **options):
        built.append(options)
        return build(*arguments, **options)

    monkeypatch.setattr(ssl, "create_default_context", counted)
    await site.round_trip(config)
    assert len(built) == 1

    config.tls.ca_file.write_bytes(b"\n" + config.tls.ca_file.read_bytes())
    renewed = config.model_copy(update={"tls": Tls(ca_file=config.tls.ca_file)})
    async with open_store(site.name, renewed) as store:
        await store.prepare()
    assert len(built) == 2


async def test_sasl_sessions_end_under_traffic_and_no_shard_closes(site, secure_rig, receiver):
    rig, config = secure_rig, site.config("SHORT-SESSIONS")
    await site.grant_planned_rights(config, topics=[f"{site.name}.history"])
    endpoints, sent = {"hooks": receiver.endpoint()}, []
    with capture_logs() as logs:
        async with rig.running(kafka=config, endpoints=endpoints):
            ends = time.monotonic() + 2.5 * SHORT_SESSION_SECONDS
            while time.monotonic() < ends:
                sent += rig.account.emit(1)
                await receiver.has(sent)
                await asyncio.sleep(0.05)

    assert "shard closed" not in warnings_in(logs)
    assert receiver.delivered == sent


async def test_confluents_extensions_are_sent_with_the_token(site):
    config = site.config("CONFLUENT", oauth={"extensions": EXTENSIONS})
    await site.grant_planned_rights(config)

    await site.round_trip(config)

    assert "extensions" in await site.failure(site.config("CONFLUENT"))


@pytest.fixture
def aws(monkeypatch, site, tmp_path):
    """Made-up keys, and no other place where AWS's library would look for any."""
    for variable in [each for each in os.environ if each.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))

    def keys(key_id="MADEUPKEY", secret=site.broker.password):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key_id)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)

    return keys


async def test_msk_iam_signs_in_with_aws_keys_and_names_what_is_wrong_with_them(site, aws):
    config = site.config("MSK-IAM")
    await site.grant_planned_rights(config)

    assert "no AWS credentials were found" in await site.failure(config)
    aws(secret=WRONG)
    assert "kafka-cluster:Connect" in await site.failure(config)
    aws()
    await site.round_trip(config)


async def test_msk_turning_logins_away_for_their_rate_is_not_a_refusal(site, aws):
    config = site.config("MSK-IAM")
    await site.grant_planned_rights(config)
    aws(key_id="BUSY")

    async with open_store(site.name, config) as store:
        with pytest.raises(Unavailable, match="too many clients are logging in"):
            await store.topic(site.events)
        await store.topic(site.events)


async def test_msk_iam_without_its_extra_says_what_to_install(site, aws, monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)

    assert "threadpage-bridge[msk-iam]" in await site.failure(site.config("MSK-IAM"))


class _QuotaSet(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(("throttle_time_ms", Int32), ("entries", Int32), ("error_code", Int16))


class _SetQuota(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, _QuotaSet
    _ENTITY = Array(("type", TEXT), ("name", TEXT))
    _CHANGES = Array(("key", TEXT), ("value", Float64), ("remove", Boolean))
    SCHEMA = Schema(("entries", Array(("entity", _ENTITY), ("ops", _CHANGES))), ("dry", Boolean))


class QuotaRequest(Request[_SetQuota]):
    """AlterClientQuotas, which neither client library has."""

    API_KEY = 49

    def build(self, struct):
        rates = [(f"{side}_byte_rate", QUOTA, False) for side in ("producer", "consumer")]
        return struct([([("user", THROTTLED_USERNAME)], rates)], False)


@pytest.fixture
async def throttled(site):
    """The settings of a user that may write and read 100 KiB a second."""
    async with open_store(site.name, config_for(site.broker)) as store:
        assert (await store._brokers.send_to_any(QuotaRequest())).error_code == 0
    return site.config("SHORT-SESSIONS", user=THROTTLED_USERNAME)


def megabytes(count):
    return [Record(b"%d" % number, bytes(100_000)) for number in range(round(10 * count))]


async def test_a_throttled_writer_waits_and_asks_for_smaller_transactions(site, throttled):
    events = Partition(site.events, 0)
    async with open_store(site.name, throttled) as store, store.open_shard(0) as shard:
        throttle = await until(lambda: shard.commit({events: megabytes(0.2)}))
        await shard.commit({events: records(b"last")})

    assert throttle.transaction_bytes <= 2**20
    assert "producer_byte_rate" in throttle.cause


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_a_commit_that_a_quota_stretches_past_the_timeout_is_published_once(site, throttled):
    events, page = Partition(site.events, 0), megabytes(3.5)
    async with open_store(site.name, throttled) as store, store.open_shard(0) as shard:
        await shard.commit({events: page})

    async with open_store(site.name, config_for(site.broker)) as store:
        assert await keys_of(store.log, events) == [record.key for record in page]


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_under_a_quota_large_pages_are_published_and_status_names_it(secure_rig, throttled):
    rig = secure_rig
    rig.account.settings.page_size = 1000
    with capture_logs() as logs:
        async with rig.running(kafka=throttled) as running:
            sent = rig.account.emit(6000)

            def named():
                reported = running.gateway.board.fresh(time.time()).values()
                return any("quota" in (task.condition.error or "") for _, task in reported)

            await until(named, timeout=200)
            await until(lambda: running.metric("events_published_total", feed="notes") == 6000, 300)

    assert "shard closed" not in warnings_in(logs)
    assert ids(await rig.records()) == sent

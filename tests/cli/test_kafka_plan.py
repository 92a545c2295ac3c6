import re

import pytest
import yaml
from click.testing import CliRunner

from bridge.cli import main

SCRAM = {"sasl": {"mechanism": "SCRAM-SHA-512", "username": "bridge", "password_file": "absent"}}
STRIMZI = ("--format", "strimzi", "--cluster", "main")


@pytest.fixture
def plan(tmp_path):
    """Neither the secrets nor the broker exist, for a plan must not need them."""

    def plan(*options, kafka=None, topics=("events",)):
        feeds = {f"feed-{n}": {"topic": topic} for n, topic in enumerate(topics)}
        settings = {
            "name": "gate",
            "kafka": {"bootstrap_servers": "127.0.0.1:1", **(kafka or {})},
            "accounts": {"acme": {"token": "${NO_SUCH_TOKEN}", "feeds": feeds}},
        }
        path = tmp_path / "bridge.yaml"
        path.write_text(yaml.safe_dump(settings))
        return CliRunner().invoke(main, ["kafka", "plan", "-c", str(path), *options])

    return plan


def oauth_with(extensions):
    client = {"token_url": "https://login.example", "client_id": "a", "client_secret": "b"}
    return {"sasl": {"mechanism": "OAUTHBEARER", "oauth": client | {"extensions": extensions}}}


def resources(result):
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all(result.stdout))


def test_text_lists_each_topic_once_and_the_acls(plan):
    result = plan(kafka={"shards": 4}, topics=["events", "events"])
    assert result.exit_code == 0
    assert "gate.state: partitions 4, replicas 3\n    cleanup.policy=compact" in result.stdout
    assert result.stdout.count("events: partitions 6") == 1
    assert "transactionalId gate.shard- (prefix): Write" in result.stdout
    assert "group gate (literal): Read" in result.stdout


def test_the_right_to_create_is_asked_only_when_it_is_used(plan):
    assert "Create" in plan().stdout
    assert "Create" not in plan(kafka={"create_topics": False}).stdout


def test_strimzi_gets_the_topics_and_a_user_with_rights_to_them(plan):
    *topics, user = resources(plan(*STRIMZI, "--namespace", "kafka", kafka=SCRAM))
    assert {topic["kind"] for topic in topics} == {"KafkaTopic"}
    specs = {topic["metadata"]["name"]: topic["spec"] for topic in topics}
    assert specs["gate.state"]["config"]["cleanup.policy"] == "compact"
    assert (specs["events"]["partitions"], specs["events"]["replicas"]) == (6, 3)
    assert user["kind"] == "KafkaUser"
    labels = {"strimzi.io/cluster": "main"}
    assert user["metadata"] == {"name": "bridge", "namespace": "kafka", "labels": labels}
    allowed = [acl["resource"] for acl in user["spec"]["authorization"]["acls"]]
    assert {each["name"] for each in allowed if each["type"] == "topic"} == set(specs)
    assert {"type": "transactionalId", "name": "gate.shard-", "patternType": "prefix"} in allowed
    assert {"type": "group", "name": "gate", "patternType": "literal"} in allowed


@pytest.mark.parametrize(
    ("kafka", "authentication"),
    [
        (SCRAM, {"type": "scram-sha-512"}),
        ({"tls": {"cert_file": "c"}}, {"type": "tls"}),
        ({}, None),
    ],
)
def test_the_user_authenticates_as_the_gateway_does(plan, kafka, authentication):
    user = resources(plan(*STRIMZI, "--user", "other", kafka=kafka))[-1]
    assert user["metadata"]["name"] == "other"
    assert user["spec"].get("authentication") == authentication


def test_topics_that_kubernetes_cannot_name_get_distinct_resources(plan):
    awkward = ["My_Events", "my_events", "_", "A" * 249]
    topics = resources(plan(*STRIMZI, topics=awkward))[:-1]
    names = {topic["spec"]["topicName"]: topic["metadata"]["name"] for topic in topics}
    assert len({names[topic] for topic in awkward}) == len(awkward)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,251}[a-z0-9]", names[each]) for each in awkward)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (STRIMZI[:2], "needs --cluster"),
        (("--service", "confluent"), "confluent-cloud"),
        (STRIMZI[2:], "need --format strimzi"),
        ((*STRIMZI, "--user", "Not_This"), "give --user a name"),
    ],
)
def test_bad_usage_names_the_remedy(plan, options, remedy):
    result = plan(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert remedy in result.stderr


def test_the_embedded_store_has_no_plan():
    result = CliRunner().invoke(main, ["kafka", "plan"])
    assert result.exit_code == 2
    assert "--kafka HOST:PORT" in result.stderr


def test_without_an_authorizer_the_user_is_planned_without_acls(plan):
    assert "type: simple`, or Strimzi does not make the user" in plan(*STRIMZI).stdout

    user = resources(plan(*STRIMZI, "--no-acls", kafka=SCRAM))[-1]

    assert user["spec"] == {"authentication": {"type": "scram-sha-512"}}
    assert {each["kind"] for each in resources(plan(*STRIMZI, "--no-acls"))} == {"KafkaTopic"}
    assert "ACLs" not in plan("--no-acls").stdout


def test_with_msk_iam_the_rights_are_iam_actions(plan):
    printed = plan(kafka={"sasl": {"mechanism": "aws_msk_iam", "region": "eu-west-1"}}).stdout

    assert "transactional-id gate.shard-*: DescribeTransactionalId, AlterTransactionalId" in printed
    assert "ACLs" not in printed


def test_history_is_an_optional_topic_that_keeps_records_for_as_long_as_the_setting(plan):
    history = plan().stdout.split("gate.history: ")[1]

    assert history.startswith("partitions 1, replicas 3 (optional)")
    assert "retention.ms=259200000" in history


@pytest.mark.parametrize(
    ("kafka", "fault"),
    [
        ({"sasl": {"mechanism": "AWS_MSK_IAM"}}, "region"),
        ({"sasl": {"mechanism": "AWS_MSK_IAM", "region": "Ireland"}}, "such as eu-west-1"),
        ({"sasl": {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}, "tls": False}, "over TLS"),
        (oauth_with({"logical_cluster": "lkc-1"}), "letters only"),
        (oauth_with({"pool": "a\x01auth=b"}), "printable ASCII"),
        ({"compression": "lz5"}, "lz4"),
    ],
)
def test_a_mistake_in_a_services_settings_is_named(plan, kafka, fault):
    result = plan(kafka=kafka)

    assert result.exit_code == 2
    assert fault in result.stderr

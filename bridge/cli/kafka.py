"""`kafka plan`: what a cluster's administrator must provide, from the configuration alone."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import KafkaConfig, Source
    from bridge.store.kafka.plan import ClusterPlan

_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KUBERNETES_NAME = re.compile(rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*")
_STRIMZI_NEEDS = """\
# The Kafka resource needs spec.entityOperator with topicOperator and userOperator, and they must
# watch the namespace of these resources.
"""
_STRIMZI_ACLS_NEED = """\
# It also needs spec.kafka.authorization with `type: simple`, or Strimzi does not make the user.
# For a cluster without that, run this command with --no-acls.
"""
_IAM_ACTIONS = {
    ("topic", "Read"): "DescribeTopic, ReadData",
    ("topic", "Write"): "WriteData",
    ("topic", "DescribeConfigs"): "DescribeTopicDynamicConfiguration",
    ("topic", "Create"): "CreateTopic",
    ("group", "Read"): "DescribeGroup, AlterGroup",
    ("transactionalId", "Write"): "DescribeTransactionalId, AlterTransactionalId",
}


@click.group()
def kafka() -> None:
    """Prepare a Kafka cluster for the gateway."""


@kafka.command()
@config_options
@click.option("--format", "format_", type=click.Choice(["text", "strimzi"]), default="text")
@click.option("--cluster", metavar="NAME", help="Strimzi: the name of the Kafka resource.")
@click.option("--namespace", metavar="NAME", help="Strimzi: the resources' namespace.")
@click.option(
    "--user",
    metavar="NAME",
    help="Strimzi: the KafkaUser's name. Default: sasl.username, or the gateway's name.",
)
@click.option(
    "--acls/--no-acls",
    default=True,
    help="Leave the ACLs out for a cluster without an authorizer. Strimzi would not make the user.",
)
@click.option(
    "--service",
    metavar="NAME",
    help="Print only the topic settings that this service accepts: aiven, confluent-cloud, msk, "
    "msk-express, msk-serverless or redpanda.",
)
def plan(
    source: Source,
    format_: str,
    cluster: str | None,
    namespace: str | None,
    user: str | None,
    acls: bool,
    service: str | None,
) -> None:
    """Print the topics and ACLs needed. Reads no secret and connects to nothing."""
    import yaml

    from bridge.store.kafka.plan import SERVICES
    from bridge.store.kafka.plan import plan as plan_for

    config = source.load(secrets=False)
    if not config.kafka:
        raise click.UsageError("Kafka is not configured; add a kafka section, or --kafka HOST:PORT")
    needed = plan_for(config.name, config.kafka, config.topics, history=config.history)
    if service is not None:
        if service not in SERVICES:
            raise click.UsageError(f"give --service one of {', '.join(SERVICES)}")
        needed = needed.on(service)
    if not acls:
        needed = replace(needed, acls=())
    if format_ == "text":
        if cluster or namespace or user:
            raise click.UsageError("--cluster, --namespace and --user need --format strimzi")
        click.echo("\n".join(_text(needed, config.kafka)))
        return
    if not cluster:
        raise click.UsageError("--format strimzi needs --cluster, the name of the Kafka resource")
    user = user or (config.kafka.sasl and config.kafka.sasl.username) or config.name
    for flag, name in {"--cluster": cluster, "--namespace": namespace, "--user": user}.items():
        if name is not None and not _KUBERNETES_NAME.fullmatch(name):
            raise click.UsageError(
                f"give {flag} a name that Kubernetes accepts: lower-case letters, digits, '-', '.'"
            )
    resources = [
        {
            "apiVersion": "kafka.strimzi.io/v1",
            "kind": kind,
            "metadata": {"name": name, "labels": {"strimzi.io/cluster": cluster}}
            | ({"namespace": namespace} if namespace else {}),
            "spec": spec,
        }
        for kind, name, spec in _strimzi(needed, config.kafka, user)
    ]
    click.echo(_STRIMZI_NEEDS + _STRIMZI_ACLS_NEED * acls, nl=False)
    click.echo(yaml.safe_dump_all(resources, sort_keys=False), nl=False)


def _text(needed: ClusterPlan, config: KafkaConfig) -> Iterator[str]:
    yield "Topics. Only cleanup.policy is essential: leave out a setting that the cluster refuses."
    for topic in needed.topics:
        shape = f"partitions {topic.partitions}, replicas {topic.replication_factor}"
        yield f"  {topic.name}: {shape}{' (optional)' * topic.optional}"
        yield from (f"    {key}={value}" for key, value in topic.settings.items())
    if not needed.acls:
        return
    if config.sasl and config.sasl.region:
        yield from _iam_actions(needed)
        return
    yield "\nACLs to allow the gateway's principal"
    for acl in needed.acls:
        yield f"  {acl.resource} {acl.name} ({acl.pattern}): {', '.join(acl.operations)}"


def _iam_actions(needed: ClusterPlan) -> Iterator[str]:
    """With IAM, Amazon MSK takes its rights from the role's policy instead of Kafka's ACLs."""
    yield "\nIAM actions to allow the gateway's role, each with the prefix kafka-cluster:"
    yield "  cluster: Connect"
    for acl in needed.acls:
        actions = [_IAM_ACTIONS[acl.resource, operation] for operation in acl.operations]
        resource = "transactional-id" if acl.resource == "transactionalId" else acl.resource
        yield f"  {resource} {acl.name}{'*' * (acl.pattern == 'prefix')}: {', '.join(actions)}"


def _strimzi(
    needed: ClusterPlan, config: KafkaConfig, user: str
) -> Iterator[tuple[str, str, object]]:
    """The kind, name and spec of each resource."""
    for topic in needed.topics:
        spec = {
            "topicName": topic.name,
            "partitions": topic.partitions,
            "replicas": topic.replication_factor,
            "config": dict(topic.settings),
        }
        yield "KafkaTopic", _resource_name(topic.name), spec
    acls = [
        {
            "resource": {"type": acl.resource, "name": acl.name, "patternType": acl.pattern},
            "operations": list(acl.operations),
        }
        for acl in needed.acls
    ]
    rights = {"authorization": {"type": "simple", "acls": acls}} if acls else {}
    if user_spec := _authentication(config) | rights:
        yield "KafkaUser", user, user_spec


def _authentication(config: KafkaConfig) -> dict[str, object]:
    """Strimzi issues two kinds of credential. For others, its user carries only the ACLs."""
    if config.sasl and config.sasl.mechanism == "SCRAM-SHA-512":
        return {"authentication": {"type": "scram-sha-512"}}
    if not config.sasl and config.tls and config.tls.cert_file:
        return {"authentication": {"type": "tls"}}
    return {}


def _resource_name(topic: str) -> str:
    """Kafka allows names that Kubernetes does not. The digest keeps their stand-ins apart."""
    if _KUBERNETES_NAME.fullmatch(topic):
        return topic
    words = re.findall(r"[a-z0-9]+", topic.lower()[:200])
    return "-".join([*words, hashlib.sha256(topic.encode()).hexdigest()[:8]])

"""One broker with a listener for each way to secure a connection, and with ACLs enforced.

A client that authenticates is `PRINCIPAL`, and has no rights until it is granted some. One that
does not, at `bootstrap` or on the listener TLS, is the super user.

It also imitates managed services, with the classes in `broker_plugins/`.
"""

import secrets
from collections.abc import Mapping
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from dev.kafka import HOST, Cluster, free_ports

USERNAME = "gateway"
PRINCIPAL = f"User:{USERNAME}"
THROTTLED_USERNAME = "throttled"  # a super user on SHORT-SESSIONS, for tests to give a quota
AWS_REGION = "eu-west-1"
SHORT_SESSION_SECONDS = 4

_PLUGINS = Path(__file__).parent / "broker_plugins"
_JAAS = "sasl.jaas.config"
_SESSION_MS = "connections.max.reauth.ms"
_HANDLER = "sasl.server.callback.handler.class"
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_PROTOCOLS = {
    "TLS": "SSL",
    "MUTUAL-TLS": "SSL",
    "PLAIN": "SASL_SSL",
    "SCRAM-SHA-256": "SASL_PLAINTEXT",
    "SCRAM-SHA-512": "SASL_SSL",
    "OAUTHBEARER": "SASL_SSL",
    "SHORT-SESSIONS": "SASL_PLAINTEXT",
    "CONFLUENT": "SASL_SSL",
    "MSK-IAM": "SASL_SSL",
}


class SecureCluster(Cluster):
    """`ca` signs the broker's certificate, for 127.0.0.1 alone, and is trusted to sign clients'.

    OAUTHBEARER takes unsigned JSON Web Tokens, and drops a connection whose token has expired.
    CONFLUENT also needs two extensions with them. SHORT-SESSIONS takes PLAIN, and MSK-IAM a
    signature by any AWS key whose secret is `password`.
    """

    def __init__(self) -> None:
        self.ca = trustme.CA()
        self.password = secrets.token_hex(12)
        self.listener_ports = dict(zip(_PROTOCOLS, free_ports(len(_PROTOCOLS)), strict=True))
        super().__init__(
            settings={
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": f"User:ANONYMOUS;User:{THROTTLED_USERNAME}",
                "create.topic.policy.class.name": "ServiceRules",
                "unclean.leader.election.enable": True,  # as on Amazon MSK's standard brokers
                **self._tls_settings(),
                **self._sasl_settings(),
            },
            listeners={
                name: (_PROTOCOLS[name], port) for name, port in self.listener_ports.items()
            },
            format_options=[
                f"--add-scram={mechanism}=[name={USERNAME},password={self.password}]"
                for mechanism in _SCRAM
            ],
            plugins=sorted(_PLUGINS.glob("*.java")),
        )

    def _tls_settings(self) -> Mapping[str, object]:
        certificate = self.ca.issue_cert(HOST)
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": pkcs8(certificate).decode(),
            "ssl.keystore.certificate.chain": certificate.cert_chain_pems[0].bytes().decode(),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": self.ca.cert_pem.bytes().decode(),
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]+).*$/$1/",
            "listener.name.mutual-tls.ssl.client.auth": "required",
        }

    def _sasl_settings(self) -> Mapping[str, object]:
        users = " ".join(f'user_{u}="{self.password}"' for u in (USERNAME, THROTTLED_USERNAME))
        plain = {_JAAS: _login("plain.Plain", users)}
        scram = {_JAAS: _login("scram.Scram")}
        sub = 'unsecuredLoginStringClaim_sub="broker"'
        bearer = {
            _JAAS: _login("oauthbearer.OAuthBearer", sub),
            _SESSION_MS: 3_600_000,  # only with a limit here does a session end with its token
        }
        iam = f'{sub} region="{AWS_REGION}" secret="{self.password}" principal="{USERNAME}"'
        listeners: dict[str, tuple[str, Mapping[str, object]]] = {
            "PLAIN": ("PLAIN", plain),
            **{mechanism: (mechanism, scram) for mechanism in _SCRAM},
            "OAUTHBEARER": ("OAUTHBEARER", bearer),
            "SHORT-SESSIONS": ("PLAIN", plain | {_SESSION_MS: SHORT_SESSION_SECONDS * 1000}),
            "CONFLUENT": ("OAUTHBEARER", bearer | {_HANDLER: "ConfluentLogin"}),
            "MSK-IAM": (
                "OAUTHBEARER",
                {_JAAS: _login("oauthbearer.OAuthBearer", iam), _HANDLER: "IamLogin"},
            ),
        }
        settings: dict[str, object] = {}
        for name, (mechanism, values) in listeners.items():
            listener = f"listener.name.{name.lower()}"
            settings[f"{listener}.sasl.enabled.mechanisms"] = mechanism
            for key, value in values.items():
                settings[f"{listener}.{mechanism.lower()}.{key}"] = value
        return settings


def _login(module: str, options: str = "") -> str:
    return f"org.apache.kafka.common.security.{module}LoginModule required {options};"


def pkcs8(certificate: trustme.LeafCert, password: str | None = None) -> bytes:
    """The certificate's key in PEM, in the only format that Kafka reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if password:
        encryption = serialization.BestAvailableEncryption(password.encode())
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )

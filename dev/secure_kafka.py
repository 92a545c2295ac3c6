"""One broker with a listener for each way to secure a connection, and with ACLs enforced.

A client that authenticates is `PRINCIPAL`, and has no rights until it is granted some. One that
does not, at `bootstrap` or on the listener TLS, is the super user.
"""

import secrets
from collections.abc import Mapping

import trustme
from cryptography.hazmat.primitives import serialization

from dev.kafka import HOST, Cluster, free_ports

USERNAME = "gateway"
PRINCIPAL = f"User:{USERNAME}"

_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_PROTOCOLS = {
    "TLS": "SSL",
    "MUTUAL-TLS": "SSL",
    "PLAIN": "SASL_SSL",
    "SCRAM-SHA-256": "SASL_PLAINTEXT",
    "SCRAM-SHA-512": "SASL_SSL",
    "OAUTHBEARER": "SASL_SSL",
}


class SecureCluster(Cluster):
    """`ca` signs the broker's certificate, for 127.0.0.1 alone, and is trusted to sign clients'.

    OAUTHBEARER takes unsigned JSON Web Tokens, and drops a connection whose token has expired.
    """

    def __init__(self) -> None:
        self.ca = trustme.CA()
        self.password = secrets.token_hex(12)
        self.listener_ports = dict(zip(_PROTOCOLS, free_ports(len(_PROTOCOLS)), strict=True))
        super().__init__(
            settings={
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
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
        logins = {
            "PLAIN": f'plain.PlainLoginModule required user_{USERNAME}="{self.password}"',
            **dict.fromkeys(_SCRAM, "scram.ScramLoginModule required"),
            "OAUTHBEARER": (
                'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"'
            ),
        }
        settings: dict[str, object] = {
            # Only with a limit here does a session end with its token.
            "listener.name.oauthbearer.oauthbearer.connections.max.reauth.ms": 3_600_000,
        }
        for mechanism, login in logins.items():
            listener = f"listener.name.{mechanism.lower()}"
            settings[f"{listener}.sasl.enabled.mechanisms"] = mechanism
            settings[f"{listener}.{mechanism.lower()}.sasl.jaas.config"] = (
                f"org.apache.kafka.common.security.{login};"
            )
        return settings


def pkcs8(certificate: trustme.LeafCert, password: str | None = None) -> bytes:
    """The certificate's key in PEM, in the only format that Kafka reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if password:
        encryption = serialization.BestAvailableEncryption(password.encode())
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )

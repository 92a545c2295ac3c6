"""How a connection to a broker is secured. A rejection is `Refused`, and never quotes a secret."""

import ssl
from typing import Any

from aiokafka import errors

from bridge.config import KafkaConfig
from bridge.store.kafka.connection import Connection
from bridge.store.kafka.tokens import IamTokens, OAuthTokens
from bridge.store.seam import Refused
from bridge.tls import TlsError, client_context

CLIENT_ID = "threadpage-bridge"
REQUEST_SECONDS = 10

_MSK_IS_BUSY = "Too many connects"  # MSK limits the rate of IAM logins, and reports a failed one


class Security:
    def __init__(self, config: KafkaConfig) -> None:
        self._tls = tls = config.tls
        self._options: dict[str, Any] = {
            "client_id": CLIENT_ID,
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "security_protocol": ("SASL_" if config.sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        }
        self._tokens: OAuthTokens | IamTokens | None = None
        self._remedy = "check kafka.sasl"
        if sasl := config.sasl:
            if sasl.oauth:
                self._tokens = OAuthTokens(sasl.oauth)
                self._remedy = "check kafka.sasl.oauth, and which extensions the cluster needs"
            elif sasl.region:
                self._tokens = IamTokens(sasl.region)
                self._remedy = "check kafka.sasl.region, and that IAM allows kafka-cluster:Connect"
            self._options |= {
                "sasl_mechanism": "OAUTHBEARER" if self._tokens else sasl.mechanism,
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password and sasl.password.get_secret_value(),
                "sasl_oauth_token_provider": self._tokens,
            }

    async def connect(self, host: str, port: int) -> Connection:
        """An authenticated connection. Errors of the network are left as they are."""
        broker = f"the broker {host}:{port}"
        try:
            context = client_context(self._tls) if self._tls else None
            connection = Connection(host, port, ssl_context=context, **self._options)
            await connection.connect()
        except TlsError as error:
            raise Refused(f"kafka.tls: {error}") from None
        except ssl.SSLCertVerificationError as error:
            raise Refused(
                f"the certificate of {broker} is not trusted ({error.verify_message}): "
                "check kafka.tls.ca_file and the broker's name"
            ) from None
        except errors.SaslAuthenticationFailed as error:
            if _MSK_IS_BUSY in str(error):
                raise errors.KafkaConnectionError("too many clients are logging in") from None
            if self._tokens:
                self._tokens.invalidate()
            raise Refused(f"{broker} rejected the credentials: {self._remedy}") from None
        except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
            raise Refused(
                f"{broker} does not offer this SASL mechanism: check kafka.sasl.mechanism"
            ) from None
        return connection

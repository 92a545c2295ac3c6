"""How a connection to a broker is secured. A rejection is `Refused`, and never quotes a secret."""

import ssl
from typing import Any

import aiokafka.conn
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator, create_conn

from bridge.config import KafkaConfig
from bridge.oauth import TokenRefused, TokenSource, TokenUnavailable
from bridge.store.seam import Refused, Unavailable
from bridge.tls import TlsError, client_context

CLIENT_ID = "threadpage-bridge"
REQUEST_SECONDS = 10


class _Tokens(AbstractTokenProvider):
    def __init__(self, source: TokenSource) -> None:
        self.source = source

    async def token(self) -> str:
        try:
            return await self.source.token()
        except TokenRefused as error:
            raise Refused(f"kafka.sasl.oauth: {error}") from None
        except TokenUnavailable as error:
            raise Unavailable(f"kafka.sasl.oauth: {error}") from None


class _Bearer(OAuthAuthenticator):
    async def step(self, payload: bytes | None) -> Any:
        """A broker rejects a token by a challenge (RFC 7628), which aiokafka takes for success."""
        if payload:
            self._sasl_oauth_token_provider.source.invalidate()
            raise errors.SaslAuthenticationFailed("the broker rejected the token")
        return await super().step(payload)


aiokafka.conn.OAuthAuthenticator = _Bearer  # type: ignore[misc]


class Security:
    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        oauth = config.sasl.oauth if config.sasl else None
        self._tokens = _Tokens(TokenSource(oauth)) if oauth else None

    def options(self) -> dict[str, Any]:
        """Arguments for any aiokafka client. Certificates are read anew, as they may rotate."""
        tls, sasl = self._config.tls, self._config.sasl
        options: dict[str, Any] = {
            "client_id": CLIENT_ID,
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        }
        if tls:
            try:
                options["ssl_context"] = client_context(tls)
            except TlsError as error:
                raise Refused(f"kafka.tls: {error}") from None
        if sasl:
            options["sasl_mechanism"] = sasl.mechanism
            options["sasl_plain_username"] = sasl.username
            options["sasl_plain_password"] = sasl.password and sasl.password.get_secret_value()
            options["sasl_oauth_token_provider"] = self._tokens
        return options

    async def connect(self, host: str, port: int) -> AIOKafkaConnection:
        """An authenticated connection. Errors of the network are left as they are."""
        broker = f"the broker {host}:{port}"
        try:
            connection: AIOKafkaConnection = await create_conn(host, port, **self.options())
        except ssl.SSLCertVerificationError as error:
            raise Refused(
                f"the certificate of {broker} is not trusted ({error.verify_message}): "
                "check kafka.tls.ca_file and the broker's name"
            ) from None
        except errors.SaslAuthenticationFailed:
            raise Refused(f"{broker} rejected the credentials: check kafka.sasl") from None
        except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
            raise Refused(
                f"{broker} does not offer this SASL mechanism: check kafka.sasl.mechanism"
            ) from None
        return connection

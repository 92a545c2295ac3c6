"""How a connection to a broker is secured. A rejection is `Refused`, and never quotes a secret."""

import asyncio
import ssl
from functools import partial

from aiokafka import errors

from bridge.config import KafkaConfig
from bridge.store.kafka.connection import REQUEST_SECONDS, Connection
from bridge.store.kafka.sasl import log_in
from bridge.store.kafka.tokens import IamTokens, OAuthTokens, Tokens
from bridge.store.seam import Refused
from bridge.tls import TlsError, shared_context

_MSK_IS_BUSY = "Too many connects"  # MSK limits the rate of IAM logins, and reports a failed one


class Security:
    def __init__(self, config: KafkaConfig) -> None:
        self._tls, self._sasl = config.tls, config.sasl
        self._tokens: Tokens | None = None
        self._remedy = "check kafka.sasl"
        if config.sasl and config.sasl.oauth:
            self._tokens = OAuthTokens(config.sasl.oauth)
            self._remedy = "check kafka.sasl.oauth, and which extensions the cluster needs"
        elif config.sasl and config.sasl.region:
            self._tokens = IamTokens(config.sasl.region)
            self._remedy = "check kafka.sasl.region, and that IAM allows kafka-cluster:Connect"

    async def connect(self, host: str, port: int) -> Connection:
        """An authenticated connection. Errors of the network are left as they are."""
        broker = f"the broker {host}:{port}"
        try:
            return await self._connect(host, port)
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

    async def _connect(self, host: str, port: int) -> Connection:
        context = await shared_context(self._tls) if self._tls else None
        async with asyncio.timeout(REQUEST_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                partial(Connection, f"{host}:{port}"),
                host,
                port,
                ssl=context,
                server_hostname=host.rstrip(".") if context else None,  # as certificates spell it
            )
        try:
            await connection.learn_versions()
            if self._sasl:
                await log_in(connection, self._sasl, self._tokens)
        except BaseException:
            connection.close()
            raise
        return connection

"""Logs in on a new connection, and notes how long the broker will honour that."""

import asyncio
import time

from aiokafka import errors
from aiokafka.conn import ScramAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest, SaslHandShakeRequest

from bridge.config import Sasl
from bridge.store.kafka.connection import Connection
from bridge.store.kafka.failures import check
from bridge.store.kafka.tokens import Tokens

# Parts of a session's lifetime.
_RENEW_AFTER = 0.6
_USE_FOR = 0.85


async def log_in(connection: Connection, sasl: Sasl, tokens: Tokens | None) -> None:
    mechanism = "OAUTHBEARER" if tokens else sasl.mechanism
    check((await connection.ask(SaslHandShakeRequest(mechanism))).error_code)
    password = sasl.password.get_secret_value() if sasl.password else ""
    if tokens:
        fields = {"auth": f"Bearer {await tokens.token()}", **tokens.extensions}
        pairs = "".join(f"{name}={value}\x01" for name, value in fields.items())
        if await _say(connection, f"n,,\x01{pairs}\x01".encode()):  # a challenge, by RFC 7628
            raise errors.SaslAuthenticationFailed("the broker rejected the token")
    elif mechanism == "PLAIN":
        await _say(connection, f"\0{sasl.username}\0{password}".encode())
    else:
        scram = ScramAuthenticator(
            loop=asyncio.get_running_loop(),
            sasl_plain_username=sasl.username,
            sasl_plain_password=password,
            sasl_mechanism=mechanism,
        )
        challenge = None
        while step := await scram.step(challenge):
            challenge = await _say(connection, step[0])


async def _say(connection: Connection, message: bytes) -> bytes:
    sent = time.monotonic()
    answer = await connection.ask(SaslAuthenticateRequest(message))
    check(answer.error_code, answer.error_message)
    if seconds := getattr(answer, "session_lifetime_ms", 0) / 1000:
        connection.renew_at = sent + _RENEW_AFTER * seconds
        connection.use_until = sent + _USE_FOR * seconds
    return bytes(answer.sasl_auth_bytes)

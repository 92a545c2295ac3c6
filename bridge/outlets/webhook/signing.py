"""Standard Webhooks signatures: one by each secret, over the very bytes that are sent."""

from binascii import b2a_base64
from collections.abc import Iterable
from hashlib import sha256

from pydantic import SecretStr

from bridge.outlets.webhook.settings import signing_key

_BLOCK_BYTES = 64  # of SHA-256. No key is longer


class Signer:
    """HMAC from the two keyed states of RFC 2104, section 4: the `hmac` module takes far longer."""

    def __init__(self, secrets: Iterable[SecretStr]) -> None:
        keys = [signing_key(secret).ljust(_BLOCK_BYTES, b"\0") for secret in secrets]
        self._states = [(sha256(_xor(key, 0x36)), sha256(_xor(key, 0x5C))) for key in keys]

    def sign(self, webhook_id: str, timestamp: int, body: bytes) -> str:
        """The value of `webhook-signature`, given those of the other two headers."""
        content, signatures = f"{webhook_id}.{timestamp}.".encode() + body, ""
        for inner, outer in self._states:
            inner, outer = inner.copy(), outer.copy()
            inner.update(content)
            outer.update(inner.digest())
            signatures += f" v1,{b2a_base64(outer.digest(), newline=False).decode()}"
        return signatures[1:]


def _xor(key: bytes, pad: int) -> bytes:
    return bytes(byte ^ pad for byte in key)

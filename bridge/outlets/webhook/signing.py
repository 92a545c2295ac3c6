"""Standard Webhooks signatures: one by each secret, over the very bytes that are sent."""

import hmac
from base64 import b64encode
from collections.abc import Iterable

from pydantic import SecretStr

from bridge.outlets.webhook.settings import signing_key


class Signer:
    def __init__(self, secrets: Iterable[SecretStr]) -> None:
        # Copying a keyed state is cheaper than keying a new one for each request.
        self._keyed = [hmac.new(signing_key(secret), digestmod="sha256") for secret in secrets]

    def sign(self, webhook_id: str, timestamp: str, body: bytes) -> str:
        """The value of `webhook-signature`, given those of the other two headers."""
        content = f"{webhook_id}.{timestamp}.".encode() + body
        signatures = []
        for keyed in self._keyed:
            mac = keyed.copy()
            mac.update(content)
            signatures.append(f"v1,{b64encode(mac.digest()).decode()}")
        return " ".join(signatures)

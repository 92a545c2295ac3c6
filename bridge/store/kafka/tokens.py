"""The tokens that SASL's OAUTHBEARER carries: an OAuth server's, or a signature for MSK's IAM."""

import asyncio
import logging
import time
from collections.abc import Mapping

from bridge.config.kafka import KafkaOAuth
from bridge.oauth import TokenRefused, TokenSource, TokenUnavailable
from bridge.store.seam import Refused, Unavailable

# A signature lasts 15 minutes, but not beyond the credentials that made it.
_SIGNATURE_SECONDS = 60.0


class OAuthTokens:
    def __init__(self, config: KafkaOAuth) -> None:
        self._source = TokenSource(config)
        self.extensions: Mapping[str, str] = config.extensions

    async def token(self) -> str:
        try:
            return await self._source.token()
        except TokenRefused as error:
            raise Refused(f"kafka.sasl.oauth: {error}") from None
        except TokenUnavailable as error:
            raise Unavailable(f"kafka.sasl.oauth: {error}") from None

    def invalidate(self) -> None:
        self._source.invalidate()


class IamTokens:
    """AWS's signer finds the credentials, which can take it a call to AWS. So it has a thread."""

    def __init__(self, region: str) -> None:
        self.extensions: Mapping[str, str] = {}
        self._region = region
        self._signing: asyncio.Future[str] | None = None
        self._renew_at = 0.0

    async def token(self) -> str:
        """Callers share one signing, which goes on if they are cancelled."""
        if not self._signing or (self._signing.done() and time.monotonic() >= self._renew_at):
            self._signing = asyncio.get_running_loop().run_in_executor(None, _sign, self._region)
            self._signing.add_done_callback(self._signed)
        return await asyncio.shield(self._signing)

    def invalidate(self) -> None:
        self._renew_at = 0.0

    def _signed(self, signing: asyncio.Future[str]) -> None:
        failed = signing.cancelled() or signing.exception()
        self._renew_at = 0.0 if failed else time.monotonic() + _SIGNATURE_SECONDS


Tokens = OAuthTokens | IamTokens


def _sign(region: str) -> str:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import (  # type: ignore[import-untyped]
            generate_auth_token,
        )
    except ImportError:
        raise Refused(
            "kafka.sasl.mechanism AWS_MSK_IAM needs AWS's signer: "
            "run `pip install 'threadpage-bridge[msk-iam]'`"
        ) from None
    logging.getLogger("botocore").setLevel(logging.WARNING)  # it logs session tokens at debug level
    try:
        token: str = generate_auth_token(region)[0]
    except (AttributeError, ValueError):  # how the signer fails when it finds none, or empty ones
        raise Refused(
            "kafka.sasl: no AWS credentials were found. Give the gateway an IAM role, "
            "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    except Exception as error:  # its text may quote the output of a credential process
        code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code")
        raise Unavailable(
            f"kafka.sasl: the AWS credentials could not be loaded ({code or type(error).__name__}):"
            " check the gateway's IAM role or AWS profile"
        ) from None
    return token

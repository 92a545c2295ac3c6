"""Why a request got no answer, and which part of the way failed."""

import errno
import os
import ssl
from enum import Enum

_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Culprit(Enum):
    """Each value is the advice for an operator. For the server, the caller knows better."""

    SERVER = ""
    DNS = "Check the host name in the URL, and this machine's DNS. If it needs a proxy, set one."
    PROXY = "Check the proxy, and `proxy` or the variables HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
    BEYOND_PROXY = "Check that the server is up, and that the proxy may and can reach it."
    TLS = "Check the server's certificate and the `tls` settings, such as `ca_file`."
    MACHINE = "Check this machine's network and its limit on open files (`ulimit -n`)."
    DESTINATION = (
        "Use a public https:// URL. An operator can allow more in `customer_destinations`."
    )


class HttpError(Exception):
    """No answer came. The message is a short cause, and quotes neither the URL nor the server."""

    def __init__(self, cause: str, culprit: Culprit = Culprit.SERVER) -> None:
        super().__init__(cause)
        self.culprit = culprit

    @property
    def advice(self) -> str:
        return self.culprit.value


class NotSent(HttpError):
    """The server saw nothing of the request."""


class ClosedIdle(HttpError):
    """The server closed the connection without a byte, as it may with one that was idle."""


def explain(error: BaseException | None) -> tuple[str, Culprit]:
    """The cause and the culprit of a socket's error."""
    match error:
        case ssl.SSLCertVerificationError():
            reason = error.verify_message
            return f"TLS failed: the server's certificate is not trusted ({reason})", Culprit.TLS
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); check the URL's scheme", Culprit.TLS
        case OSError(errno=int(number)) if number in _OUT_OF_RESOURCES:
            return f"this machine cannot open a connection ({os.strerror(number)})", Culprit.MACHINE
        case OSError(errno=errno.ENETUNREACH | errno.EADDRNOTAVAIL as number):
            cause = f"this machine cannot reach that network ({os.strerror(number or 0)})"
            return cause, Culprit.MACHINE
        case OSError(errno=int(number)) if number > 0:
            return f"the connection failed ({os.strerror(number)})", Culprit.SERVER
    return "the connection was closed without an answer", Culprit.SERVER

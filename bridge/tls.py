"""TLS settings as a client's context. The server's certificate and name are always verified."""

import asyncio
import ssl
import threading
from functools import lru_cache

from bridge.config import Tls

_BUILDING = threading.Lock()


class TlsError(Exception):
    """A file cannot be used. The message names the setting and holds no secret."""


def client_context(config: Tls) -> ssl.SSLContext:
    """Trusts `ca_file` alone if there is one, and otherwise the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise TlsError(
            f"ca_file {config.ca_file} must be a readable PEM certificate ({error.strerror})"
        ) from None
    if config.cert_file:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        password = config.key_password.get_secret_value() if config.key_password else ""
        try:
            context.load_cert_chain(config.cert_file, config.key_file, password)
        except OSError as error:
            raise TlsError(
                f"cert_file {config.cert_file} and key_file must be a readable PEM certificate "
                f"and its key, with key_password if the key is encrypted ({error.strerror})"
            ) from None
    return context


async def shared_context(config: Tls) -> ssl.SSLContext:
    """One context for equal settings and files. Building one takes 30 ms and a megabyte."""

    def build_once() -> ssl.SSLContext:
        with _BUILDING:
            return _recent_context(config)

    return await asyncio.to_thread(build_once)


_recent_context = lru_cache(64)(client_context)

"""Who is calling the admin API, by the token that they send."""

import hmac

import msgspec

from bridge.config import Config
from bridge.config.operators import Role

ADMIN = "admin_token"  # the name under which the admin token's commands are recorded


class Caller(msgspec.Struct, frozen=True):
    name: str
    role: Role
    generated: bool = False  # the token was made at this replica's start, and ends with it


def caller_of(authorization: str, config: Config, made_token: str) -> Caller | None:
    """`made_token` holds for as long as the configuration in force has no admin token."""
    scheme, _, given = authorization.partition(" ")
    admin_token = config.admin_token.get_secret_value() if config.admin_token else made_token
    known = [(admin_token, Caller(ADMIN, "operator", generated=not config.admin_token))]
    for name, operator in config.operators.items():
        known.append((operator.token.get_secret_value(), Caller(name, operator.role)))
    sent = given.encode(errors="replace")
    matches = [caller for token, caller in known if hmac.compare_digest(sent, token.encode())]
    return matches[0] if matches and scheme.lower() == "bearer" else None

"""The people who may use the admin API and the console, each with a token of their own."""

from typing import Literal

from bridge.config.section import Section
from bridge.config.values import AdminToken

Role = Literal["viewer", "operator"]


class Operator(Section):
    token: AdminToken
    role: Role = "viewer"

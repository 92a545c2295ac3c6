"""ThreadPage as its documents describe it.

Nothing here imports the rest of the gateway, so that the two cannot share a mistake.
"""

from .accounts import Account, Token
from .calls import Call, Route
from .errors import Condition
from .faults import Delay, Fault, Garbage, Hang, LoseAnswer, Refuse, Reset, Truncate
from .limits import Limits
from .server import Simulator
from .subscriptions import Subscription
from .traffic import changing_notes, steady_traffic

__all__ = [
    "Account",
    "Call",
    "Condition",
    "Delay",
    "Fault",
    "Garbage",
    "Hang",
    "Limits",
    "LoseAnswer",
    "Refuse",
    "Reset",
    "Route",
    "Simulator",
    "Subscription",
    "Token",
    "Truncate",
    "changing_notes",
    "steady_traffic",
]

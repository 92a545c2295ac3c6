"""Which keys may be left blank, or set to null.

A blank is usually an accident: the last item of a list was deleted, or a template had no value.
Were it read as "left out", `feeds:` would mean every feed and `tls: null` no encryption. So a blank
is refused, unless the key only tunes something and has a default. A new setting needs no entry.
"""

from typing import Any, Literal, get_origin

from pydantic.fields import FieldInfo

from bridge.config.section import Key, Section
from bridge.config.values import Address

REFUSAL = "has no value; give it one, or remove the key"

# With none of these, nobody is sent anything or let in.
_COLLECTIONS = ("accounts", "endpoints", "readers", "operators")
# Null reads as "off" here, which is not their default.
_SWITCHED_OFF = ("history", "mirror_refresh")


def means_default(key: Key, field: FieldInfo, kind: Any) -> bool:
    """Whether a blank counts as left out. `kind` is the field's type without `| None`."""
    if len(key) == 1 and key[0] in _COLLECTIONS:
        return True
    default = field.default
    if key[-1] in _SWITCHED_OFF or field.is_required() or default is None or default is True:
        return False
    if type(default) is tuple:
        return all(isinstance(each, float) for each in default) and bool(default)
    is_choice = get_origin(kind) is Literal or default == "auto"
    return is_choice or isinstance(default, int | float | Address | Section)

"""What all sections share: frozen, closed to unknown keys, and silent about their input."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import InitErrorDetails

Key = tuple[str | int, ...]
"""The way to a value from the top of a section, such as ("accounts", "acme", "token")."""

Fault = tuple[Key, str]


class Derived:
    """Annotates a field that the gateway works out. No file can set it."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    def inheriting(self, **defaults: object) -> Self:
        """A copy in which these values replace the ones that were left out."""
        given = self.model_fields_set
        inherited = {key: value for key, value in defaults.items() if value and key not in given}
        return self.model_copy(update=inherited) if inherited else self

    def _refuse(self, faults: Iterable[Fault]) -> None:
        """Fails validation with all the faults, if there are any, each under its own key."""
        errors = [
            InitErrorDetails(type="value_error", loc=key, input=None, ctx={"error": text})
            for key, text in faults
        ]
        if errors:
            raise ValidationError.from_exception_data(type(self).__name__, errors, hide_input=True)

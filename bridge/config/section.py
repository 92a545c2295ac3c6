"""What all sections share: frozen, closed to unknown keys, and silent about their input."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import InitErrorDetails

Key = tuple[str | int, ...]
"""The way to a value from the top of a section, such as ("accounts", "acme", "token")."""

Fault = tuple[Key, str]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    def _refuse(self, faults: Iterable[Fault]) -> None:
        """Fails validation with all the faults, if there are any, each under its own key."""
        errors = [
            InitErrorDetails(type="value_error", loc=key, input=None, ctx={"error": text})
            for key, text in faults
        ]
        if errors:
            raise ValidationError.from_exception_data(type(self).__name__, errors, hide_input=True)

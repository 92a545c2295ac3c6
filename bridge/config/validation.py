"""From resolved values to a model, or to an error that gives the place of every problem."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import ValidationError

from bridge.config.document import Document
from bridge.config.errors import ConfigError, dotted, faults_of
from bridge.config.resolve import Resolver
from bridge.config.section import Fault, Key, Section

S = TypeVar("S", bound=Section)


class Setting(NamedTuple):
    """A value given outside a file."""

    origin: str
    key: Key
    value: object


@dataclass
class Draft:
    document: Document | None = None
    data: dict[Any, Any] | None = field(default_factory=dict)  # None if the file is no section
    faults: list[Fault] = field(default_factory=list)
    explained: set[Key] = field(default_factory=set)  # the keys of which `faults` says enough
    settings: list[Setting] = field(default_factory=list)

    @classmethod
    def of(cls, model: type[Section], document: Document, resolver: Resolver) -> Self:
        data = resolver.resolve(model, document.data)
        return cls(document, data, document.faults + resolver.faults, resolver.explained)

    def put(self, setting: Setting) -> None:
        if setting.value is None or (data := self.data) is None:
            return
        self.settings.append(setting)
        *sections, name = setting.key
        for section in sections:
            data[section] = data.get(section) or {}
            data = data[section]
        data[name] = setting.value

    def validated(self, model: type[S]) -> S:
        if self.data is not None:
            try:
                result = model.model_validate(self.data)
            except ValidationError as error:
                self.faults += [f for f in faults_of(error) if not _within(f[0], self.explained)]
            else:
                if not self.faults:
                    return result
        raise self.refusal()

    def refusal(self) -> ConfigError:
        faults = self.faults
        if document := self.document:
            faults = sorted(faults, key=lambda fault: document.line_of(fault[0]))
        return ConfigError(*dict.fromkeys(f"{self._place(key)}: {text}" for key, text in faults))

    def _place(self, key: Key) -> str:
        for setting in self.settings:
            if _within(key, {setting.key}):
                return setting.origin
        line = f"{self.document.path}:{self.document.line_of(key)}" if self.document else ""
        return ": ".join(filter(None, [line, dotted(key)]))


def _within(key: Key, keys: set[Key]) -> bool:
    return any(key[:length] in keys for length in range(1, len(key) + 1))

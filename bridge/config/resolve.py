"""From what a file says to what the models are given: variables, secrets' files and paths.

The models' annotations steer the walk, so a new secret or path needs no code here. What comes from
a variable or a file is text, and is never parsed or substituted again.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import SecretStr

from bridge.config.blanks import REFUSAL, means_default
from bridge.config.document import Blank, Document, Unquoted, read_bounded
from bridge.config.endpoints import EndpointSettings, endpoint_model
from bridge.config.errors import HIDDEN, shown
from bridge.config.network import Tls
from bridge.config.section import Derived, Fault, Key, Section
from bridge.config.template import JsonTemplate
from bridge.config.values import SECRET_PREFIX

MAX_SECRET_BYTES = 65_536

_FILE = "_file"
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")
_ESCAPE = "write $${ for a literal ${"
# For the secrets that must have a certain form.
_STAND_INS = {
    "url": "https://unread-{:.16}.invalid",
    "proxy": "https://unread-{:.16}.invalid",
    "secret": SECRET_PREFIX + "{}",
}
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_WORDS = re.compile(r"[a-z_-]{1,30}")


class Refused(Exception):
    """One value is unusable. The walk notes why, and goes on."""


def unread(reference: str, field: str = "") -> str:
    """What stands in for a secret that is not read. Equal references still count as equal."""
    digest = hashlib.sha256(reference.encode()).hexdigest()
    return _STAND_INS.get(field, "unread-{:.16}").format(digest)


class Resolver:
    _REGULAR_FILES = False

    def __init__(
        self, document: Document, reads_secret: Callable[[Key], bool], files: set[Path]
    ) -> None:
        """The files that the document names are added to `files`."""
        self.faults: list[Fault] = []
        self.explained: set[Key] = set()
        """The keys of which `faults` already says enough."""
        self.files = files
        self._document = document
        self._folder = document.path.absolute().parent
        self._reads_secret = reads_secret

    def resolve(self, kind: Any, value: object, key: Key = ()) -> Any:
        try:
            return self._resolve(_bare(kind), value, key)
        except Refused as refusal:
            self._note(key, str(refusal))
            return None

    def _resolve(self, kind: Any, value: object, key: Key) -> object:
        if kind is Tls and isinstance(value, str):
            return self._text(value)
        if kind is JsonTemplate:
            return self._json(value, key)
        if kind is EndpointSettings:
            kind = endpoint_model(value)
        if _is_section(kind):
            return self._section(kind, _entries(value), key)
        if get_origin(kind) is dict:
            return self._mapping(get_args(kind)[1], _entries(value), key)
        if get_origin(kind) is tuple and isinstance(value, list):
            item = get_args(kind)[0]
            return [self.resolve(item, each, (*key, n)) for n, each in enumerate(value)]
        if _is_secret(kind):
            return self._secret(value, key)
        if kind is Path:
            return self._path(value, key)
        return self._text(value)

    def _mapping(self, kind: Any, given: Mapping[str, object], key: Key) -> object:
        resolved = {}
        for name, value in given.items():
            entry = name.removesuffix(_FILE) if _is_secret(kind) else name
            if entry != name and entry in given:
                self._note((*key, name), f"is given besides {shown(entry)}; keep one of the two")
                continue
            resolved[entry] = self.resolve(kind, value, (*key, name))
            if (*key, name) in self.explained:
                self.explained.add((*key, entry))
        return resolved

    def _section(self, model: type[Section], given: Mapping[str, object], key: Key) -> object:
        kinds = _kinds(model)
        given = {
            name: value
            for name, value in given.items()
            if name not in kinds or not _is_left_out(model, given, (*key, name))
        }
        resolved = {}
        for name, value in given.items():
            if name not in kinds:
                self._note_unknown(kinds, name, value, key)
                continue
            field = name if name in model.model_fields else name.removesuffix(_FILE)
            if field != name and field in given:
                self._note((*key, name), f"is given besides {field}; keep one of the two")
                continue
            if _says_nothing(kinds[name], value, (*key, name)):
                self._note((*key, name), REFUSAL)
            else:
                resolved[field] = self.resolve(kinds[name], value, (*key, name))
            if (*key, name) in self.explained:
                self.explained.add((*key, field))
        return resolved

    def _json(self, value: object, key: Key) -> object:
        """A template keeps JSON's types and its spaces. A text with a variable is a secret."""
        if isinstance(value, dict):
            return {n: self.resolve(JsonTemplate, each, (*key, n)) for n, each in value.items()}
        if isinstance(value, list):
            return [self.resolve(JsonTemplate, each, (*key, n)) for n, each in enumerate(value)]
        if value is Blank.BLANK:
            raise Refused("has no value; put a text that starts with { in quotes")
        if not isinstance(value, str):
            return value
        if isinstance(value, Unquoted) and _JSON_SCALAR.fullmatch(value):
            return json.loads(value)
        if not self._is_indirect(value):
            return str(value)

        def as_text(name: str) -> str:
            text = _variable(name) if self._reads_secret(key) else unread(name)
            return text.replace("{", "{{").replace("}", "}}")

        return SecretStr(_substitute(value, as_text))

    def _secret(self, value: object, key: Key) -> str:
        written = _single(value)
        field = next(part for part in reversed(key) if isinstance(part, str))
        in_file = field.endswith(_FILE)
        if not self._reads_secret(key) and (in_file or self._is_indirect(written)):
            if in_file and not self._is_indirect(written):
                self._located(written.strip())  # a path can be refused unread
            return unread(_substitute(written, lambda name: f"${name}"), field.removesuffix(_FILE))
        # Amid other text, what looks like a variable's name may be a part of the secret.
        text = self._text(written, name_variables=bool(_REFERENCE.fullmatch(written)))
        if not in_file:
            return text
        content = self._read(text, MAX_SECRET_BYTES)
        try:
            return content.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise Refused("names a file that is not UTF-8; save the secret as UTF-8") from None

    def _path(self, value: object, key: Key) -> Path:
        text = self._text(value)
        if str(key[-1]).endswith(_FILE) and self._reads_secret(key):
            self._read(text, 64 * MAX_SECRET_BYTES)
        return self._located(text)

    def _read(self, text: str, limit: int) -> bytes:
        try:
            self.files.add(path := self._located(text))
            return read_bounded(path, limit, regular=self._REGULAR_FILES)
        except OSError as error:
            # The path is not shown: it may be the secret itself.
            raise Refused(
                f"names a file that cannot be read ({error.strerror}); "
                f"give a file's path, not its content, in full or from {self._folder}"
            ) from None

    def _located(self, text: str) -> Path:
        if not text or "\0" in text or "\n" in text:
            raise Refused("write a path, on one line")
        return self._folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib's may raise)

    def _note_unknown(self, kinds: Mapping[str, Any], name: str, value: object, key: Key) -> None:
        nearest = get_close_matches(name[:50].lower().partition(":")[0], kinds, n=1)
        if nearest:
            fix = f"did you mean {nearest[0]}?"
            self.explained.add((*key, nearest[0].removesuffix(_FILE)))
        else:
            fix = f"check its indentation; the keys here are {', '.join(kinds)}"
        # A comma in {password: a,b} makes a key with no value of the secret's second half.
        if not nearest and (value is Blank.BLANK or not _WORDS.fullmatch(name)):
            self._document.lines[(*key, HIDDEN)] = self._document.line_of((*key, name))
            name = HIDDEN
        self._note((*key, name), f"is not a known key; {fix}")

    def _note(self, key: Key, text: str) -> None:
        self.faults.append((key, text))
        self.explained.add(key)

    def _text(self, value: object, *, name_variables: bool = True) -> str:
        return self._substituted(_single(value), name_variables=name_variables).strip()

    def _is_indirect(self, written: str) -> bool:
        return "${" in written

    def _substituted(self, text: str, *, name_variables: bool) -> str:
        return _substitute(text, partial(_variable, named=name_variables))


def _variable(name: str, *, named: bool = True) -> str:
    if name not in os.environ:
        variable = shown(name) if named else HIDDEN
        raise Refused(f"the environment variable {variable} is not set; set it, or {_ESCAPE}")
    return os.environ[name]


def _substitute(text: str, look_up: Callable[[str], str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not match[1]:
            raise Refused(f"write a variable as ${{NAME}}, with no default, or {_ESCAPE}")
        return look_up(match[1])

    return _REFERENCE.sub(replacement, text)


def _single(value: object) -> str:
    if not isinstance(value, str):
        raise Refused("write a single value here, in quotes if it starts with [ or {")
    return value


def _entries(value: object) -> Mapping[str, object]:
    if _is_blank(value):
        return {}
    if not isinstance(value, dict):
        raise Refused("write a section here: lines of 'key: value', not a list or a single value")
    return value


def _is_blank(value: object) -> bool:
    return value is None or value is Blank.BLANK


def _is_left_out(model: type[Section], given: Mapping[str, object], key: Key) -> bool:
    name = str(key[-1])
    if not _is_blank(given[name]):
        return False
    field = name if name in model.model_fields else name.removesuffix(_FILE)
    kind = _kinds(model)[name]
    if _is_secret(kind):  # one form of a secret may give way to the other
        return not _is_blank(given.get(field + _FILE if field == name else field))
    return means_default(key, model.model_fields[field], kind)


def _says_nothing(kind: Any, value: object, key: Key) -> bool:
    if value is Blank.BLANK and _is_section(kind):
        # A bare `oauth:` asks for the section, and is told what it lacks. Kafka's `tls:` turns
        # TLS on. Any other `tls:` has lost the authority or the certificate that it was there for.
        return kind is Tls and key != ("kafka", "tls")
    return _is_blank(value) or (value == {} and key[-1] == "feeds")


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and issubclass(kind, Section)


def _is_secret(kind: Any) -> bool:
    """One secret, or a list of them."""
    kind = _bare(kind)
    return _is_secret(get_args(kind)[0]) if get_origin(kind) is tuple else kind is SecretStr


def _bare(kind: Any) -> Any:
    """The type without its validators and without `| None`."""
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    return kind


@cache
def _kinds(model: type[Section]) -> Mapping[str, Any]:
    """The keys that a section may have in a file, and their types."""
    fields = {name: f for name, f in model.model_fields.items() if Derived not in f.metadata}
    kinds = {name: _bare(field.annotation) for name, field in fields.items()}
    return kinds | {name + _FILE: kind for name, kind in kinds.items() if _is_secret(kind)}

"""YAML, read within stated bounds and with no guessing: every scalar but null stays text.

The models decide what text means, so `no`, `010` and `12:30` cannot turn into something else.
"""

import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

import yaml

from bridge.config.errors import ConfigError
from bridge.config.section import Fault, Key

MIB = 2**20
MAX_FILE_BYTES = 8 * MIB
MAX_DEPTH = 20
# With its aliases written out, a file may grow to twice its limit. Each key or value then counts
# as its length plus this.
_NODE_BYTES = 32

_NULLS = ("null", "Null", "NULL", "~")
_MERGE = "<<"
_SPACES = "use plain spaces in place of tabs and no-break spaces"
_QUOTE = "put a value in quotes if it starts with a sign, holds ': ', or holds ${...} in brackets"


class Blank(Enum):
    """What a key with nothing after it holds. Unlike null, it does not turn a section off."""

    BLANK = auto()


class Unquoted(str):
    """A scalar written without quotes. Only in a template is `3` something else than `"3"`."""


@dataclass
class Document:
    path: Path
    data: object = Blank.BLANK
    lines: dict[Key, int] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    def line_of(self, key: Key) -> int:
        """The line of the key or, if it is not written, of the nearest section that is."""
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)


def read_bounded(path: Path, limit: int, *, regular: bool = False) -> bytes:
    """With `regular`, it refuses a pipe or a device, which could keep it waiting."""
    if regular and not stat.S_ISREG(path.stat().st_mode):
        raise OSError(None, "it is not a plain file")
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise OSError(None, f"it is larger than the limit of {limit:,} bytes")
    return content


def read_document(path: Path, limit: int = MAX_FILE_BYTES, *, regular: bool = False) -> Document:
    try:
        events = yaml.parse(read_bounded(path, limit, regular=regular), yaml.CSafeLoader)
        return _Builder(path, events, 2 * limit).build()
    except OSError as error:
        problem = f"{path}: cannot be read ({error.strerror}); name the YAML file of the settings"
    except yaml.reader.ReaderError as error:
        problem = f"{path}: is not text at byte {error.position}; save it as UTF-8"
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(path, error)
    raise ConfigError(problem)


def _syntax_problem(path: Path, error: yaml.MarkedYAMLError) -> str:
    """libyaml's phrases are fixed ones: unlike the error's own text, they quote nothing."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    since = (
        f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    )
    fence = "remove any ``` copied with it, " if "start any token" in str(error.problem) else ""
    return (
        f"{path}:{line}: is not valid YAML ({error.problem}{since}); {fence}"
        f"indent evenly, write 'key: value', {_SPACES}, and {_QUOTE}"
    )


class _Builder:
    """Builds from the parser's events, so that a bound applies before the memory is spent."""

    def __init__(self, path: Path, events: Iterator[yaml.Event], most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._document = Document(path)
        self._events = events
        self._anchors: dict[str | None, tuple[object, int]] = {}
        self._size = 0

    def build(self) -> Document:
        roots = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        for event in roots:
            value = self._value(event, ())
            if self._document.data is Blank.BLANK:
                self._document.data = value
            elif value is not Blank.BLANK:
                raise self._refusal(event, "a second document starts; remove the '---' before it")
        return self._document

    def _value(self, event: yaml.NodeEvent, key: Key) -> object:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(event, f"no anchor before this alias has its name; {_QUOTE}")
            value, size = self._anchors[event.anchor]
            self._grow(event, size)
            return value
        if getattr(event, "tag", None):
            raise self._refusal(event, f"YAML's tags (!) are not supported; {_QUOTE}")
        if len(key) > MAX_DEPTH:
            raise self._refusal(event, f"is nested deeper than {MAX_DEPTH} levels; flatten it")
        before = self._size
        self._grow(event, _NODE_BYTES)
        if isinstance(event, yaml.ScalarEvent):
            self._grow(event, len(event.value))
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*key, n)) for n, item in enumerate(self._children())]
        else:
            value = self._mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - before)
        return value

    def _mapping(self, key: Key) -> dict[str, object]:
        own: dict[str, object] = {}
        children = self._children()
        for event in children:
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refusal(event, f"a key must be plain text; {_QUOTE}")
            self._grow(event, _NODE_BYTES + len(event.value))
            name = event.value
            if "\N{NO-BREAK SPACE}" in name:  # it looks like indentation, but is none
                raise self._refusal(event, _SPACES)
            if name in own:
                first = self._document.line_of((*key, name))
                fault = f"is written twice, first on line {first}; keep one"
                self._document.faults.append(((*key, name), fault))
            self._document.lines[(*key, name)] = _line(event)
            own[name] = self._value(next(children), (*key, name))
        return self._merged(own.pop(_MERGE, []), key) | own

    def _merged(self, sources: object, key: Key) -> dict[str, object]:
        merged: dict[str, object] = {}
        for source in reversed(sources) if isinstance(sources, list) else [sources]:
            if isinstance(source, dict):
                merged |= source
            else:
                self._document.faults.append((key, "after '<<', write the alias of a section"))
        return merged

    def _children(self) -> Iterator[yaml.NodeEvent]:
        """The first event of each child, until the collection ends."""
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield event

    def _grow(self, event: yaml.Event, size: int) -> None:
        self._size += size
        if self._size > self._most_bytes:
            raise self._refusal(
                event,
                f"grows past {self._most_bytes / MIB:g} MiB once read, aliases included; "
                "repeat less, or move accounts to files in accounts_dir",
            )

    def _refusal(self, event: yaml.Event, text: str) -> ConfigError:
        return ConfigError(f"{self._document.path}:{_line(event)}: {text}")


def _scalar(event: yaml.ScalarEvent) -> object:
    if event.style:
        return event.value
    return None if event.value in _NULLS else Unquoted(event.value) or Blank.BLANK


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1

"""A YAML file as a tree of text, with line numbers.

It is built from the parser's events, so that no scalar is retyped on the way, and a file past a
limit is refused before the rest of it is read.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from giveway.common import sources
from giveway.common.checks import storable
from giveway.common.errors import InvalidInput

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000  # These two count an alias as all that it stands for.
MAX_CHARACTERS = 2_000_000

_TEXT_TAG = "tag:yaml.org,2002:str"


class Mistake(InvalidInput):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {storable(message)}")
        self.line = line


class Scalar(Struct):
    line: int
    text: str
    is_bare: bool  # It was written without quotes.

    @property
    def is_null(self) -> bool:
        return self.is_bare and self.text in ("", "~", "null", "Null", "NULL")


class Sequence(Struct):
    line: int
    items: list["Node"] = []


class Mapping(Struct):
    line: int
    items: dict[str, "Node"] = {}
    key_lines: dict[str, int] = {}


Node = Scalar | Sequence | Mapping


def read(file: Path) -> Node:
    data = sources.read(file, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Mistake(1, f"A flow file may have at most {MAX_BYTES // 1024} KiB.")
    builder = _Builder(YAML(typ="safe", pure=True).parse(data))
    try:
        return builder.document()
    except MarkedYAMLError as error:
        raise _syntax_mistake(error, data) from None
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise Mistake(line, f"Expected UTF-8 text: {error.reason}.") from None
    except Mistake:
        raise
    except (AssertionError, ValueError, OverflowError) as error:
        # The parser raises these for an unknown %YAML version and an escape beyond Unicode.
        raise Mistake(builder.line, f"This is not valid YAML: {error}.") from None


def _syntax_mistake(error: MarkedYAMLError, data: bytes) -> Mistake:
    line = (error.problem_mark or error.context_mark).line + 1
    message = f"This is not valid YAML: {error.problem or error.context}"
    if error.problem and error.context_mark and error.context_mark.line + 1 != line:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    if (at := data.find("\N{NO-BREAK SPACE}".encode())) >= 0:
        where = data.count(b"\n", 0, at) + 1
        message += f". Line {where} has a no-break space, which YAML does not take for a space"
    if "'\\t'" in message:
        return Mistake(line, f"{message}. Indent with spaces.")
    return Mistake(
        line, f"{message}. Check the indentation, and put quotes around text with ': ' or brackets."
    )


class _Anchored(Struct):
    node: Node
    values: int
    characters: int
    height: int


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self.line = 1
        self._events = stream
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0

    def document(self) -> Node:
        found: Node | None = None
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                node = self._node(event, 1)
                if isinstance(node, Scalar) and node.is_null:
                    continue
                if found is not None:
                    raise Mistake(node.line, "Expected one flow in a file, and a second begins.")
                found = node
        if found is None:
            raise Mistake(1, "The file is empty. Expected a flow with `steps`.")
        return found

    def _node(self, event: Any, depth: int) -> Node:
        self.line = line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, depth)
        if event.tag not in (None, _TEXT_TAG):
            raise Mistake(line, f"The tag {event.tag!r} has no meaning here. Put text in quotes.")
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(1, len(getattr(event, "value", "")), depth)
        node: Node
        if isinstance(event, events.ScalarEvent):
            if storable(event.value) != event.value:
                raise Mistake(line, "Expected valid Unicode with no NUL.")
            node = Scalar(line, event.value, not event.style and event.tag is None)
        elif isinstance(event, events.SequenceStartEvent):
            node = Sequence(line, list(self._children(depth)))
        else:
            node = self._mapping(line, depth)
        if event.anchor is not None:
            self._anchors[event.anchor] = _Anchored(
                node, self._values - values, self._characters - characters, self._deepest - depth
            )
        self._deepest = max(self._deepest, deepest)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, line: int, depth: int) -> Mapping:
        own, children = Mapping(line), self._children(depth)
        merged: list[Node] = []
        for key in children:
            if not isinstance(key, Scalar):
                raise Mistake(key.line, "Expected a name as a key. Put text with {{ in quotes.")
            if key.text in own.key_lines:
                first = own.key_lines[key.text]
                raise Mistake(key.line, f"Duplicate key {key.text!r}: it is also on line {first}.")
            own.key_lines[key.text], value = key.line, next(children)
            if key.text == "<<" and key.is_bare:
                merged = value.items if isinstance(value, Sequence) else [value]
                continue
            if isinstance(value, Scalar) and not value.text:
                value = Scalar(key.line, "", value.is_bare)  # The parser gives a later line.
            own.items[key.text] = value
        for other in merged:
            if not isinstance(other, Mapping):
                raise Mistake(own.key_lines["<<"], "Expected a mapping, or several, after `<<`.")
            for name, value in other.items.items():
                own.items.setdefault(name, value)
                own.key_lines.setdefault(name, other.key_lines[name])
        return own

    def _alias(self, name: str, depth: int) -> Node:
        anchored = self._anchors.get(name)
        if anchored is None:
            raise Mistake(self.line, f"Expected a complete value marked &{name} before *{name}.")
        self._count(anchored.values, anchored.characters, depth + anchored.height)
        return anchored.node

    def _count(self, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise Mistake(self.line, f"Values may be nested at most {MAX_DEPTH} deep.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise Mistake(
                self.line,
                f"With its aliases written out, a flow may have at most {MAX_VALUES} values and "
                f"{MAX_CHARACTERS} characters.",
            )


def line_of(node: Node, *path: str | int) -> int:
    """Return the line of the value at this path, or of the nearest one above it."""
    line = node.line
    for part in path:
        if isinstance(node, Sequence) and isinstance(part, int) and part < len(node.items):
            node = node.items[part]
            line = node.line
        elif isinstance(node, Mapping):
            spellings = (key for key in node.items if key.casefold() == part)
            if (key := part if part in node.items else next(spellings, None)) is None:
                break
            line, node = node.key_lines[str(key)], node.items[str(key)]
    return line

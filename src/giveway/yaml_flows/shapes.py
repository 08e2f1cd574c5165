"""The vocabulary of the format. A shape both reads a value and gives its JSON Schema."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from giveway.common import checks
from giveway.common.catalog import MAX_NUMBER
from giveway.common.errors import InvalidInput, NotFound, unknown
from giveway.yaml_flows import scalars
from giveway.yaml_flows.definition import ValueType, YamlValue
from giveway.yaml_flows.document import Mapping, Mistake, Node, Scalar, Sequence
from giveway.yaml_flows.references import OPENING

Schema = dict[str, Any]

MAX_MISTAKES = 20  # reported for one file

ANY_SCALAR: Schema = {"type": ["string", "number", "boolean"]}


class Mistakes(InvalidInput):
    """All that is wrong with one file, a line for each."""

    def __init__(self, found: list[Mistake]) -> None:
        self.found = sorted({str(m): m for m in found}.values(), key=lambda m: m.line)
        super().__init__("\n".join(map(str, self.found[:MAX_MISTAKES])))


class MistakeCollector:
    """Collects mistakes, so that one check of a file shows them all."""

    def __init__(self) -> None:
        self._found: list[Mistake] = []

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Collect the block's errors. One that names no line is about this line."""
        try:
            yield
        except Mistakes as several:
            self._found += several.found
        except Mistake as mistake:
            self._found.append(mistake)
        except (InvalidInput, NotFound) as error:
            self._found.append(Mistake(line, str(error)))
        if len(self._found) >= MAX_MISTAKES:
            self.finish()

    def finish(self) -> None:
        if self._found:
            raise Mistakes(self._found)


class Shape(Struct, frozen=True):
    read: Callable[[Node, str], Any]  # It takes the value, and its key for messages.
    schema: Schema

    def about(self, description: str) -> "Shape":
        return replace(self, schema={"description": description, **self.schema})

    def then(self, check: Callable[[str, Any], Any]) -> "Shape":
        """Add a check, which takes the key and the value that was read."""
        return replace(self, read=lambda node, key: check(key, self.read(node, key)))


def misfit(node: Node, key: str, expected: str) -> InvalidInput:
    if isinstance(node, Scalar):
        found = repr(node.text[:60]) if node.text else "nothing"
    else:
        found = "a list" if isinstance(node, Sequence) else "a mapping"
    return InvalidInput(f"{key} must be {expected}, not {found}.")


def scalar(
    expected: str, schema: Schema, parse: Callable[[str], Any] = str, *, is_template: bool = False
) -> Shape:
    """Return the shape of a scalar. `parse` returns None for text that does not fit."""

    def read(node: Node, key: str) -> Any:
        if not isinstance(node, Scalar):
            hint = "Text that starts with a bracket or has ': ' in it needs quotes."
            raise InvalidInput(f"{misfit(node, key, expected)} {hint}")
        if not is_template:
            _refuse_expression(node.text, node.line, key)
        if (value := parse(node.text)) is None:
            raise misfit(node, key, expected)
        return value

    return Shape(read, schema)


def _refuse_expression(text: str, line: int, what: str) -> None:
    if OPENING in text:
        raise Mistake(line, f"{what} cannot hold an expression: {text[:60]!r} is taken literally.")


def typed(kind: ValueType) -> Callable[[str], Any]:
    return lambda text: None if isinstance(value := scalars.convert(text, kind), str) else value


def whole(least: int, most: int = MAX_NUMBER) -> Shape:
    def check(key: str, value: int) -> int:
        if not least <= value <= most:
            raise InvalidInput(f"{key} must be a whole number from {least} to {most}, not {value}.")
        return value

    schema = {"type": "integer", "minimum": least, "maximum": most}
    return scalar("a whole number", schema, typed(ValueType.INTEGER)).then(check)


def pattern(expected: str, regex: str) -> Shape:
    schema = {"type": "string", "pattern": f"^{regex}$"}
    return scalar(expected, schema, lambda text: text if re.fullmatch(regex, text) else None)


def short_or_long(short: Shape, long: Shape) -> Shape:
    """Return the shape of a value that is a scalar, or a mapping with more to say."""
    return Shape(
        lambda node, key: (long if isinstance(node, Mapping) else short).read(node, key),
        {"anyOf": [short.schema, long.schema]},
    )


def one_of(words: dict[str, Any]) -> Shape:
    expected = f"one of {', '.join(words)}" if len(words) > 1 else next(iter(words))
    return scalar(expected, {"enum": list(words)}, lambda text: words.get(text.casefold()))


def list_of(item: Shape, *, or_one: bool = False) -> Shape:
    def read(node: Node, key: str) -> list[Any]:
        if is_blank(node):
            return []
        if not (isinstance(node, Sequence) or or_one):
            raise misfit(node, key, "a list")
        values, mistakes = [], MistakeCollector()
        for child in node.items if isinstance(node, Sequence) else [node]:
            with mistakes.at(child.line):
                values.append(item.read(child, f"An item of {key}"))
        mistakes.finish()
        return values

    schema = {"type": ["array", "null"], "items": item.schema}
    return Shape(read, {"anyOf": [schema, item.schema]} if or_one else schema)


def names_to(value: Shape, name: Shape | None = None) -> Shape:
    """Return the shape of a mapping whose keys the user chooses."""

    def read(node: Node, key: str) -> dict[str, Any]:
        if is_blank(node):
            return {}
        if not isinstance(node, Mapping):
            raise misfit(node, key, "a mapping of names to values")
        values, mistakes = {}, MistakeCollector()
        for found, child in node.items.items():
            with mistakes.at(line := node.key_lines[found]):
                _refuse_expression(found, line, "A key")
                if name is not None:
                    name.read(Scalar(line, found, True), f"A name in {key}")
                values[found] = value.read(child, found)
        mistakes.finish()
        return values

    schema = {"type": ["object", "null"], "additionalProperties": value.schema}
    return Shape(read, schema | ({"propertyNames": name.schema} if name else {}))


def record(
    noun: str,
    fields: dict[str, Shape],
    required: tuple[str, ...] = (),
    hints: dict[str, str] | None = None,
) -> Shape:
    """Return the shape of a mapping with known keys, in any letter case.

    `hints` say what to write in place of other keys.
    """

    def read(node: Node, key: str) -> dict[str, Any]:
        if not isinstance(node, Mapping):
            raise misfit(node, key, f"a mapping with keys such as {', '.join(list(fields)[:3])}")
        values, mistakes = {}, MistakeCollector()
        lines: dict[str, int] = {}
        for written, child in node.items.items():
            with mistakes.at(line := node.key_lines[written]):
                if (name := written.casefold()) not in fields:
                    if hints and name in hints:
                        raise InvalidInput(f"{written!r} is no key of {noun}. {hints[name]}")
                    raise unknown(f"key of {noun}", written, fields)
                if name in lines:
                    raise InvalidInput(f"Duplicate key {name!r}: it is also on line {lines[name]}.")
                lines[name] = line
                values[name] = fields[name].read(child, name)
        mistakes.finish()
        for name in required:
            if name not in values:
                raise InvalidInput(f"Expected the key `{name}` in {noun}.")
        return values

    properties = {name: shape.schema for name, shape in fields.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return Shape(read, schema | ({"required": list(required)} if required else {}))


def is_blank(node: Node) -> bool:
    return isinstance(node, Scalar) and node.is_null


def written(node: Node) -> YamlValue:
    def guess(leaf: Scalar) -> Any:
        if not leaf.is_bare:
            return leaf.text
        return None if leaf.is_null else scalars.guess(leaf.text)

    return YamlValue(_tree(node, guess), _tree(node, lambda leaf: leaf.text))


def _tree(node: Node, leaf: Callable[[Scalar], Any]) -> Any:
    if isinstance(node, Sequence):
        return [_tree(item, leaf) for item in node.items]
    if isinstance(node, Mapping):
        for key, line in node.key_lines.items():
            _refuse_expression(key, line, "A key")
        return {key: _tree(item, leaf) for key, item in node.items.items()}
    return leaf(node)


def _settable(key: str, name: str) -> str:
    if name.startswith("GIVEWAY_"):
        raise InvalidInput(f"{key} cannot start with GIVEWAY_, as {name} does: giveway sets those.")
    return name


TEXT = scalar("text", ANY_SCALAR)
TEMPLATE = scalar("text", ANY_SCALAR, is_template=True)
NAME = TEXT.then(checks.name)
FLAG = scalar("true or false", {"type": "boolean"}, typed(ValueType.BOOLEAN))
DURATION = scalar("a duration", {"type": ["string", "number"]}, checks.duration)
VALUE = Shape(lambda node, _: written(node), {})
VARIABLE = pattern("letters, digits and _, with no digit first", "[A-Za-z_][A-Za-z0-9_]*")
SETTABLE = VARIABLE.then(_settable)

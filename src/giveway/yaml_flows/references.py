"""Values with `${{ expressions }}` in them, and the variables that give commands outputs."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from giveway.common.values import MAX_VALUE
from giveway.yaml_flows import expressions
from giveway.yaml_flows.definition import YamlValue
from giveway.yaml_flows.expressions import Expression, FlowMistake
from giveway.yaml_flows.scalars import as_text

if TYPE_CHECKING:
    from giveway.yaml_flows.scope import Scope

OPENING = "${{"

_ESCAPED = "$" + OPENING
# After a quote that is not closed no other is looked for, which would take quadratic time.
_INSIDE = rf"""(?:{expressions.QUOTED}|[^}}'"])*+[^}}]*+"""
_EMBEDDED = re.compile(rf"\$\$\{{\{{|\$\{{\{{({_INSIDE})(\}}\}})?")
_OUTPUT_PREFIX = "GIVEWAY_OUTPUT_"
_OUTPUT_VARIABLE = re.compile(rf"\b{_OUTPUT_PREFIX}\w+", re.ASCII)


def steps_by_variable(steps: Iterable[str]) -> dict[str, list[str]]:
    """Return the steps behind each output variable. `a-b` and `a_b` would share one."""
    found: dict[str, list[str]] = {}
    for step in steps:
        variable = _OUTPUT_PREFIX + re.sub(r"\W", "_", step, flags=re.ASCII).upper()
        found.setdefault(variable, []).append(step)
    return found


def output_variables_in(command: str) -> list[str]:
    """Return the outputs that a command names. It gets no other, since some are too large."""
    return _OUTPUT_VARIABLE.findall(command)


def pieces(text: str) -> Iterator[str | Expression]:
    """Yield the plain texts and the expressions that a text is made of."""
    end = 0
    for match in _EMBEDDED.finditer(text):
        if match.start() > end:
            yield text[end : match.start()]
        end = match.end()
        if match[0] == _ESCAPED:
            yield OPENING
        elif match[2]:
            yield expressions.read(match[1])
        else:
            raise FlowMistake(
                f"Expected an expression that ends with }}}}, not {match[0][:80]!r}. "
                f"Write {_ESCAPED} for the characters themselves."
            )
    if end < len(text):
        yield text[end:]


def found_in(value: Any) -> Iterator[Expression]:
    if isinstance(value, str):
        yield from (piece for piece in pieces(value) if not isinstance(piece, str))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from found_in(item)


def evaluate(expression: Expression, scope: "Scope") -> Any:
    if (reference := expression.sole_reference) is not None:
        return scope.look_up(reference)
    from giveway.yaml_flows import evaluator

    return evaluator.evaluate(expression, scope)


def resolve(value: Any, scope: "Scope | None", *, text: bool = False) -> Any:
    """Replace the expressions. One that is the whole value keeps its type, unless `text` is set.

    Inserted values are never searched for expressions again. With no scope, there may be none.
    """
    if isinstance(value, list):
        return [resolve(item, scope, text=text) for item in value]
    if isinstance(value, dict):
        return {key: resolve(item, scope, text=text) for key, item in value.items()}
    if not isinstance(value, str) or OPENING not in value:
        return value
    parts, texts, length = list(pieces(value)), [], 0
    for part in parts:
        if not isinstance(part, str) and scope is None:
            raise part.mistake(f"No expression works here. Write {_ESCAPED} for the characters.")
        found = part if isinstance(part, str) or scope is None else evaluate(part, scope)
        if len(parts) == 1 and not text:
            return found
        texts.append(as_text(found))
        if (length := length + len(texts[-1])) > MAX_VALUE:
            raise FlowMistake(f"{value[:80]!r} would take more than {MAX_VALUE // 2**20} MiB.")
    return "".join(texts)


def resolved(given: YamlValue, scope: "Scope | None") -> YamlValue:
    return YamlValue(resolve(given.value, scope), resolve(given.as_typed, scope, text=True))

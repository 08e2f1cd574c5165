"""What comparisons and functions mean. Commands print text, so text may stand for a number."""

from collections.abc import Callable
from typing import Any

from giveway.common.errors import InvalidInput
from giveway.common.wording import brief
from giveway.yaml_flows import scalars
from giveway.yaml_flows.definition import ValueType

_LONGEST_NUMBER = 200  # characters


def is_true(value: object) -> bool:
    return bool(value) and not (isinstance(value, str) and value in ("false", "0"))


def equal(one: Any, other: Any) -> bool:
    return bool(_like(one, other) == _like(other, one))


def order(one: Any, other: Any) -> int:
    """Return -1, 0 or 1. Two texts that are both numbers are compared as numbers."""
    pair = _like(one, 0), _like(other, 0)
    if not all(type(each) in (int, float) for each in pair):
        pair = one, other
        if not all(isinstance(each, str) for each in pair):
            raise InvalidInput(f"Neither of {brief(one)} and {brief(other)} comes first.")
    return int(pair[0] > pair[1]) - int(pair[0] < pair[1])


def contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return any(equal(item, part) for item in whole)
    if isinstance(whole, str | dict) and part is not None:
        return _text(part) in whole
    if whole is None or part is None:
        return False
    raise InvalidInput(f"Expected text, a list or a mapping to look in, not {brief(whole)}.")


def _length(value: Any) -> int:
    if not isinstance(value, str | list | dict | None):
        raise InvalidInput(f"length takes text, a list or a mapping, not {brief(value)}.")
    return len(value or ())


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise InvalidInput(f"Expected text, not {brief(value)}.")
    return scalars.as_text(value)


def _like(value: Any, model: object) -> Any:
    """Read text as the number or the truth value that it is compared with, if it spells one."""
    if isinstance(value, str) and isinstance(model, int | float) and len(value) < _LONGEST_NUMBER:
        kind = ValueType.BOOLEAN if isinstance(model, bool) else ValueType.NUMBER
        return scalars.convert(value, kind)
    return value


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "startsWith": lambda text, start: _text(text).startswith(_text(start)),
    "endsWith": lambda text, end: _text(text).endswith(_text(end)),
    "length": _length,
}

"""Evaluating an expression in Jinja2's sandbox, with a small part of its syntax.

There are no loops, and no operation builds a larger value than its operands. Each operand is
wrapped, so that the sandbox reaches no attribute of it, and comparisons follow `operators`.
"""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NoReturn

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from giveway.common.errors import InvalidInput
from giveway.yaml_flows import operators
from giveway.yaml_flows.expressions import Expression, FlowMistake, Reference
from giveway.yaml_flows.scope import Scope

MAX_SECONDS = 2.0  # of CPU time
_ITEMS_AT_ONCE = 1000  # A search of a list looks at the clock after this many.


class _Evaluation:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._deadline = time.thread_time() + MAX_SECONDS

    def apply(self, operator: Callable[..., Any], *operands: object) -> Any:
        if time.thread_time() > self._deadline:
            raise InvalidInput(f"It takes more than {MAX_SECONDS:g} s. Do the work in a step.")
        return operator(*map(_unwrapped, operands))

    def call(self, function: Callable[..., Any], *operands: object) -> "_Operand":
        return _Operand(self, self.apply(function, *operands))

    def contains(self, whole: Any, part: Any) -> bool:
        if not isinstance(whole, list):
            return operators.contains(whole, part)
        starts = range(0, len(whole), _ITEMS_AT_ONCE)
        pieces = (_Operand(self, whole[at : at + _ITEMS_AT_ONCE]) for at in starts)
        return any(self.apply(operators.contains, it, _Operand(self, part)) for it in pieces)

    def look_up(self, reference: Reference) -> "_Operand":
        return self.call(lambda: self.scope.look_up(reference))


def _operator(function: Callable[[Any, Any], bool]) -> Callable[["_Operand", object], bool]:
    return lambda self, other: bool(self.evaluation.apply(function, self, other))


class _Operand:
    def __init__(self, evaluation: _Evaluation, value: Any) -> None:
        self.evaluation, self.value = evaluation, value

    def __bool__(self) -> bool:
        return operators.is_true(self.value)

    __eq__ = _operator(operators.equal)
    __lt__ = _operator(lambda a, b: operators.order(a, b) < 0)
    __le__ = _operator(lambda a, b: operators.order(a, b) <= 0)
    __gt__ = _operator(lambda a, b: operators.order(a, b) > 0)
    __ge__ = _operator(lambda a, b: operators.order(a, b) >= 0)

    def __contains__(self, part: object) -> bool:
        return self.evaluation.contains(self.value, _unwrapped(part))


class _Sandbox(ImmutableSandboxedEnvironment):
    def getitem(self, obj: Any, argument: Any) -> Any:
        holder = next((it for it in (obj, argument) if isinstance(it, _Operand)), None)
        if holder is None:
            raise TypeError
        return holder.evaluation.call(holder.evaluation.scope.part, obj, argument)

    def getattr(self, obj: Any, attribute: str) -> NoReturn:
        raise TypeError


_SANDBOX = _Sandbox(undefined=StrictUndefined, optimized=False)
_SANDBOX.globals, _SANDBOX.filters, _SANDBOX.tests = {}, {}, {}


def evaluate(expression: Expression, scope: Scope) -> Any:
    evaluation = _Evaluation(scope)
    functions: dict[str, Callable[..., Any]] = {
        **operators.FUNCTIONS,
        "contains": evaluation.contains,
        "fromJSON": scope.from_json,
    }
    variables: dict[str, object] = {
        **{name: partial(evaluation.call, it) for name, it in functions.items()},
        **{name: _Operand(evaluation, it) for name, it in expression.literals.items()},
        **{name: partial(evaluation.look_up, it) for name, it in expression.references.items()},
    }
    try:
        return _unwrapped(compiled(expression.code)(**variables))
    except FlowMistake:
        raise
    except InvalidInput as error:
        raise expression.mistake(error) from None
    except (TypeError, RecursionError, TemplateError):
        raise expression.mistake("Its values do not fit its operators.") from None


@lru_cache(1024)
def compiled(code: str) -> Callable[..., Any]:
    return _SANDBOX.compile_expression(code, undefined_to_none=False)


def _unwrapped(value: object) -> Any:
    if isinstance(value, _Operand):
        return value.value
    return [_unwrapped(item) for item in value] if isinstance(value, list) else value

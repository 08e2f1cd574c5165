"""Checks that all which a file's expressions and commands name exists, and is there in time."""

from collections.abc import Callable, Collection, Iterator
from graphlib import TopologicalSorter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from giveway.common.errors import InvalidInput, unknown
from giveway.yaml_flows import expressions, facts, references
from giveway.yaml_flows.definition import Definition, Kind, Place, StepDefinition, needs, walk
from giveway.yaml_flows.expressions import Expression, Reference
from giveway.yaml_flows.shapes import MistakeCollector

_TEMPLATE_OPTIONS = ("cwd", "details", "queue", "labels", "choices", "value", "idempotency_key")
_TEMPLATE_SUBJECTS = (Kind.ASK, Kind.WAIT_FOR, Kind.SIGNAL, Kind.STATE, Kind.LABEL)


class _Reach(Struct, frozen=True):
    """What can be read at one place in the file."""

    ended: frozenset[str] = frozenset()
    loop: StepDefinition | None = None  # This is the nearest step with `for_each`.
    rounds: StepDefinition | None = None  # This is the nearest with `repeat`.
    is_final: bool = False


def check(definition: Definition, line: Callable[..., int]) -> list[Expression]:
    """Check the names, and return all the expressions."""
    checker, everything = _Checker(definition, line), _names(definition.steps)
    checker.template(("env",), definition.env, _Reach())
    if definition.result is not None:
        checker.template(("result",), definition.result.value, _Reach(everything))
    checker.steps(("steps",), definition.steps, _Reach())
    checker.steps(("finally",), definition.final_steps, _Reach(everything, is_final=True))
    checker.mistakes.finish()
    return checker.found


def is_per_item(step: StepDefinition) -> bool:
    """Return whether a loop's condition is read for each item, and not once before them."""
    found = expressions.read(step.condition).references.values() if step.condition else ()
    return step.for_each is not None and any(it.root == "item" for it in found)


class _Checker:
    def __init__(self, definition: Definition, line: Callable[..., int]) -> None:
        self.mistakes = MistakeCollector()
        self.found: list[Expression] = []
        self._definition, self._line = definition, line
        self._known = {placed.step.name: placed for placed in definition.every_step()}
        self._variables = references.steps_by_variable(self._known)

    def steps(self, place: Place, steps: list[StepDefinition], reach: _Reach) -> None:
        ancestors = _ancestors(steps)
        for index, step in enumerate(steps):
            ended = reach.ended | ancestors[step.name]
            self._step((*place, index), step, replace(reach, ended=ended))

    def template(self, place: Place, value: Any, reach: _Reach) -> None:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.template((*place, key), item, reach)
            return
        with self.mistakes.at(self._line(*place)):
            for expression in references.found_in(value):
                self._expression(expression, reach)

    def _step(self, place: Place, step: StepDefinition, outer: _Reach) -> None:
        reach = outer if step.for_each is None else replace(outer, loop=step)
        self.template((*place, "for_each"), step.for_each, outer)
        self._condition((*place, "if"), step.condition, reach)
        for key, value in _templates(step):
            self.template((*place, key), value, reach)
        if step.kind is Kind.RUN:
            self._command((*place, "run"), step.subject, reach)
        if step.cleanup is not None and step.cleanup.kind is Kind.RUN:
            after = replace(reach, ended=reach.ended | {step.name})
            self._command((*place, "cleanup"), step.cleanup.subject, after)
        if step.repeat is not None:
            reach = replace(reach, rounds=step)
            after = replace(reach, ended=reach.ended | _names(step.steps))
            self._condition((*place, "repeat", "until"), step.repeat.until, after)
        if step.steps:
            self.steps((*place, "steps"), step.steps, reach)

    def _condition(self, place: Place, text: str | None, reach: _Reach) -> None:
        if text is not None:
            with self.mistakes.at(self._line(*place)):
                self._expression(expressions.read(text), reach)

    def _command(self, place: Place, command: str, reach: _Reach) -> None:
        for variable in references.output_variables_in(command):
            with self.mistakes.at(self._line(*place)):
                if variable not in self._variables:
                    raise unknown("output", variable, self._variables)
                if len(names := self._variables[variable]) > 1:
                    raise InvalidInput(f"{variable} could be {' or '.join(names)}. Rename one.")
                self._output(names[0], (), reach)

    def _expression(self, expression: Expression, reach: _Reach) -> None:
        self.found.append(expression)
        for reference in expression.references.values():
            self._reference(reference, reach)

    def _reference(self, reference: Reference, reach: _Reach) -> None:
        root, path = reference
        if root in ("steps", "failed", "errors") and not path:
            raise InvalidInput(f"Expected a step's name after {root}, as in {root}.NAME.")
        if root == "params":
            _require("parameter", path, self._definition.params)
        elif root == "steps":
            self._output(path[0], path[1:], reach)
        elif root in ("failed", "errors"):
            self._failure(reference, reach)
        elif root == "task":
            _require("field of a task", path, facts.task_fields())
        elif root == "run":
            if path and path[0] in facts.ENDING_FIELDS and not reach.is_final:
                raise InvalidInput(f"{reference} is known only under `finally`.")
            _require("field of a run", path, (*facts.RUN_FIELDS, *facts.ENDING_FIELDS))
        elif root == "item":
            if reach.loop is None:
                raise InvalidInput("There is an `item` only in a step with `for_each`.")
            if isinstance(reach.loop.for_each, dict):
                _require("key of for_each", path, reach.loop.for_each)
        elif reach.rounds is None:
            raise InvalidInput(f"There is a `{root}` only in the steps of a `repeat`.")
        elif root == "previous":
            _check_previous(path, reach.rounds)

    def _output(self, name: str, path: tuple[str, ...], reach: _Reach) -> None:
        _require("step", (name,), self._known)
        step, _, groups = self._known[name]
        if name in reach.ended:
            _check_part(step, path)
        elif around := [group.name for group in groups if group.name in reach.ended]:
            names = [*(group.name for group in groups), name]
            whole = ".".join(names[names.index(around[0]) :])
            raise InvalidInput(f"{name!r} is inside a group. Read it as steps.{whole}.")
        else:
            raise InvalidInput(
                f"The output of {name!r} can be read only by a step that follows it."
            )

    def _failure(self, reference: Reference, reach: _Reach) -> None:
        _require("step", reference.path, self._known)
        step, _, groups = self._known[reference.path[0]]
        if not any(it.name in reach.ended for it in (*groups, step)):
            raise InvalidInput(
                f"{reference} can be read only by a step that follows {step.name!r}."
            )
        may_be_true = reach.is_final or any(group.continue_on_error for group in groups)
        if not (step.continue_on_error or (may_be_true and reference.root == "failed")):
            raise InvalidInput(f"For {reference}, {step.name!r} needs `continue_on_error: true`.")


def _check_previous(path: tuple[str, ...], rounds: StepDefinition) -> None:
    if path and path[0] in {"failed", "errors"} - _names(rounds.steps):
        _require(f"step in {rounds.name!r}", path[1:], [it.step.name for it in walk(rounds.steps)])
    else:
        _check_part(rounds, path)


def _check_part(step: StepDefinition, path: tuple[str, ...]) -> None:
    """Check the path into a step's output, as far as the file tells what that holds."""
    if path and step.for_each is not None:
        if not path[0].removeprefix("-").isdecimal():
            raise InvalidInput(f"The output of {step.name!r} is a list, so it has no {path[0]!r}.")
        path = path[1:]
    if path and step.steps:
        inner = {it.name: it for it in step.steps}
        _require(f"step in {step.name!r}", path, inner)
        _check_part(inner[path[0]], path[1:])
    elif "choices" in step.options:
        _require(f"part of the answer to {step.name!r}", path, ("choice", "comment"))
    elif path and path[0] in ("outcome", "conclusion") and step.continue_on_error:
        raise InvalidInput(f"To see whether {step.name!r} has failed, write failed.{step.name}.")


def _require(noun: str, path: tuple[str, ...], known: Collection[str]) -> None:
    if path and path[0] not in known:
        raise unknown(noun, path[0], known)


def _names(steps: list[StepDefinition]) -> frozenset[str]:
    return frozenset(step.name for step in steps)


def _ancestors(steps: list[StepDefinition]) -> dict[str, set[str]]:
    """Return the steps of the list that are sure to have ended when each one begins."""
    graph = needs(steps)
    ancestors: dict[str, set[str]] = {}
    for name in TopologicalSorter(graph).static_order():
        found = ancestors[name] = set()
        for needed in reversed(graph[name]):
            if needed not in found:
                found |= ancestors[needed] | {needed}
    return ancestors


def _templates(step: StepDefinition) -> Iterator[tuple[str, Any]]:
    """Yield the keys in whose values expressions are resolved, with those values."""
    yield "env", step.env
    yield step.arguments_key, {name: given.value for name, given in step.arguments.items()}
    yield from ((key, step.options[key]) for key in _TEMPLATE_OPTIONS if key in step.options)
    if step.kind in _TEMPLATE_SUBJECTS:
        yield step.kind, step.subject

"""A YAML flow's steps as data, for drawing it, and which of them a stored step belongs to.

Both come from the database alone: a flow's outline is in its catalogued spec, and a run's is made
from the definition that it began with.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from giveway.common import step_paths
from giveway.common.catalog import FlowSpec
from giveway.common.step_paths import Segment
from giveway.operations import views
from giveway.yaml_flows.definition import Definition, Kind, Repeat, StepDefinition, needs
from giveway.yaml_flows.scalars import as_text

_MAX_SUMMARY = 60  # characters


class OutlineStep(Struct, omit_defaults=True):
    name: str  # No other step of the flow has it.
    kind: Kind
    summary: str = ""  # It is the beginning of its command, question or callee's name.
    after: list[str] = []  # It directly waits for these steps of its own list.
    condition: str | None = None
    for_each: str | None = None
    parallel: int = 1
    repeat: Repeat | None = None
    continue_on_error: bool = False
    has_cleanup: bool = False
    steps: "list[OutlineStep]" = []

    @property
    def is_loop(self) -> bool:
        return self.for_each is not None or self.repeat is not None


class Outline(Struct, omit_defaults=True):
    steps: list[OutlineStep]
    final_steps: list[OutlineStep] = []
    names_waits_by_kind: bool = False  # Runs from before format 4 do, as in `ask#2`.

    def every_step(self) -> Iterator[OutlineStep]:
        """Yield the steps in the order of the file, each followed by those inside it."""
        left = [*self.steps, *self.final_steps][::-1]
        while left:
            yield (step := left.pop())
            left += reversed(step.steps)


class Begun(Struct):
    """The file and the parameters with which a run has begun."""

    definition: Definition
    params: dict[str, Any]


class Location(NamedTuple):
    """Where a stored step lies in an outline."""

    step: OutlineStep
    path: list[Segment]  # These are its groups and itself, each with its round or item.
    role: str  # It is empty for the step itself, else such as `cleanup` or `start build`.


def of_definition(definition: Definition) -> Outline:
    steps, final_steps = _steps(definition.steps), _steps(definition.final_steps)
    return Outline(steps, final_steps, not definition.uses_paths)


def of_flow(spec: FlowSpec) -> Outline | None:
    """Return the outline of a flow as it is now declared, or None for a Python flow."""
    return None if spec.outline is None else msgspec.json.decode(spec.outline, type=Outline)


def of_run(sql: views.Snapshot, run_id: int) -> Outline | None:
    """Return the outline that a run goes by, or None if it has stored no YAML definition."""
    begun = begun_with(sql, run_id)
    return None if begun is None else of_definition(begun.definition)


def begun_with(sql: views.Snapshot, run_id: int) -> Begun | None:
    stored = views.step_records.definition(sql, run_id)
    return None if stored is None else msgspec.json.decode(stored, type=Begun)


def locate(outline: Outline, name: str) -> Location | None:
    """Return where a stored step, an open wait or a step in flight belongs, given its name."""
    label = name.rpartition("#")[0]
    steps = {step.name: step for step in (*outline.steps, *outline.final_steps)}
    path, role = (label, "") if label in steps else step_paths.split(label)
    found = None
    segments = [Segment(path)] if path in steps else step_paths.segments(path)
    for segment in segments:
        if (found := steps.get(segment.step)) is None:
            return None
        steps = {step.name: step for step in found.steps}
    return None if found is None else Location(found, segments, role)


def _steps(steps: list[StepDefinition]) -> list[OutlineStep]:
    graph = needs(steps)
    return [
        OutlineStep(
            step.name,
            step.kind,
            _summary(step.subject),
            graph[step.name],
            step.condition,
            None if step.for_each is None else _summary(step.for_each),
            step.parallel,
            step.repeat,
            step.continue_on_error,
            step.cleanup is not None,
            _steps(step.steps),
        )
        for step in steps
    ]


def _summary(value: object) -> str:
    text = as_text(value).strip()
    line = text.partition("\n")[0][:_MAX_SUMMARY]
    return line if line == text else f"{line}…"

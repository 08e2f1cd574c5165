"""A YAML flow as plain data. Each run stores its own copy, and goes by that to its end."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import UNSET, Struct

from giveway.common import step_paths

FIRST_STEP = step_paths.DEFINITION  # A run stores its copy under this name.

Place = tuple[str | int, ...]  # These keys and indexes lead to a value in the file.


class Kind(StrEnum):
    """The kinds of step. Each value is the key that makes a step one of that kind."""

    RUN = "run"
    DISPATCHER = "dispatcher"
    FLOW = "flow"
    WAIT = "wait"
    RUN_STEPS = "run_steps"
    ASK = "ask"
    SLEEP = "sleep"
    WAIT_FOR = "wait_for"
    SIGNAL = "signal"
    STATE = "state"
    LABEL = "label"
    GROUP = "steps"


class ValueType(StrEnum):
    STRING = "string"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"
    ARRAY = "array"
    OBJECT = "object"
    ANY = "any"


class YamlValue(Struct, array_like=True):
    """A value whose type is up to whoever takes it: `500` may be meant as a number or as text."""

    value: Any
    as_typed: Any  # This has each scalar as its text.


class Parameter(Struct, omit_defaults=True):
    type: ValueType = ValueType.STRING
    default: Any = UNSET
    choices: list[Any] | None = None
    description: str | None = None


class Repeat(Struct):
    max: int
    until: str  # It is an expression, without `${{ }}`.


class StepDefinition(Struct, omit_defaults=True):
    kind: Kind
    name: str
    subject: Any  # This is the value of the kind's key, such as a command, a name or a question.
    after: list[str] | None = None
    arguments: dict[str, YamlValue] = {}  # These are a config, or a child's parameters.
    env: dict[str, str] = {}
    options: dict[str, Any] = {}  # They are named as in the Python call.
    condition: str | None = None  # It is an expression, without `${{ }}`.
    for_each: Any = None
    parallel: int = 1
    repeat: Repeat | None = None
    continue_on_error: bool = False
    cleanup: "StepDefinition | None" = None
    steps: "list[StepDefinition]" = []

    @property
    def is_mappable(self) -> bool:
        return self.kind in (Kind.RUN, Kind.DISPATCHER)

    @property
    def arguments_key(self) -> str:
        return "params" if self.kind is Kind.FLOW else "config"


class PlacedStep(NamedTuple):
    step: StepDefinition
    place: Place
    groups: tuple[StepDefinition, ...]  # These hold it, the outermost first.


class Definition(Struct, omit_defaults=True):
    folder: str
    steps: list[StepDefinition]
    params: dict[str, Parameter] = {}
    env: dict[str, str] = {}
    secrets: list[str] = []
    result: YamlValue | None = None
    final_steps: list[StepDefinition] = []
    shell: str | None = None
    # Runs of earlier versions name a wait by its kind, tell no configs of a dispatcher apart, and
    # may have a null `cwd`.
    uses_paths: bool = False

    def every_step(self) -> Iterator[PlacedStep]:
        yield from walk(self.steps, ("steps",))
        yield from walk(self.final_steps, ("finally",))


def walk(
    steps: list[StepDefinition], place: Place = (), groups: tuple[StepDefinition, ...] = ()
) -> Iterator[PlacedStep]:
    """Yield the steps, each followed by those inside it."""
    for index, step in enumerate(steps):
        yield PlacedStep(step, (*place, index), groups)
        yield from walk(step.steps, (*place, index, "steps"), (*groups, step))


def needs(steps: list[StepDefinition]) -> dict[str, list[str]]:
    """Return the steps of the same list that each one directly waits for."""
    found: dict[str, list[str]] = {}
    above: list[str] = []
    for step in steps:
        if step.after is None:
            found[step.name], above = above, []
        else:
            found[step.name] = step.after
        above.append(step.name)
    return found

"""One flow file, read and checked as far as that goes without the project's other flows."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from giveway.common import checks
from giveway.yaml_flows import document, format, name_checks, structure_checks
from giveway.yaml_flows.definition import Definition, Kind, StepDefinition
from giveway.yaml_flows.expressions import Expression
from giveway.yaml_flows.shapes import MistakeCollector


class Source(Struct):
    file: Path
    root: document.Node
    fields: dict[str, Any]
    definition: Definition
    name: str
    project: str
    expressions: list[Expression]

    def line(self, *place: str | int) -> int:
        return document.line_of(self.root, *place)


def read(file: Path) -> Source:
    """Read a flow file, or raise `InvalidInput` with a line for each mistake."""
    root, mistakes = document.read(file), MistakeCollector()
    with mistakes.at(root.line):
        fields = format.FLOW.read(root, "The file")
        name = checks.name("A flow's name", fields.get("name", file.stem))
    mistakes.finish()
    keys = ("params", "env", "secrets", "result", "shell")
    definition = Definition(
        str(file.parent),
        _steps(fields["steps"], "step"),
        final_steps=_steps(fields.get("finally", []), "finally"),
        uses_paths=True,
        **{key: fields[key] for key in keys if key in fields},
    )
    line = partial(document.line_of, root)
    structure_checks.check(definition, line)
    expressions = name_checks.check(definition, line)
    project = fields.get("project", "default")
    return Source(file, root, fields, definition, name, project, expressions)


def _steps(steps: list[dict[str, Any]], stem: str) -> list[StepDefinition]:
    return [_step(fields, f"{stem}-{number}") for number, fields in enumerate(steps, 1)]


def _step(fields: dict[str, Any], default_name: str) -> StepDefinition:
    options = dict(fields)
    kind = options.pop("kind")
    step = StepDefinition(kind, options.pop("name", default_name), options.pop(kind))
    step.after, step.env = options.pop("after", None), options.pop("env", {})
    step.condition, step.repeat = options.pop("if", None), options.pop("repeat", None)
    step.continue_on_error = options.pop("continue_on_error", False)
    step.for_each = options.pop("for_each", None)
    if step.for_each is not None:
        step.parallel = options.pop("parallel", 1)
    if kind is Kind.GROUP:
        step.steps, step.subject = _steps(step.subject, step.name), None
    if (cleanup := options.pop("cleanup", None)) is not None:
        way = Kind.RUN if Kind.RUN in cleanup else Kind.DISPATCHER
        step.cleanup = _step({way: None, **cleanup, "kind": way}, step.name)
    step.arguments, step.options = options.pop(step.arguments_key, {}), options
    return step

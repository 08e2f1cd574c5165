"""Joining flow files to the project's apps. A file with a mistake leaves nothing behind."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from giveway.api import flow_files
from giveway.api.registry import Registry
from giveway.common.cron import ScheduleOptions
from giveway.common.errors import InvalidInput, NotFound
from giveway.common.labels import MAX_LABELS
from giveway.yaml_flows import references, source
from giveway.yaml_flows.arguments import Callee
from giveway.yaml_flows.definition import Kind, Place, PlacedStep, StepDefinition, YamlValue
from giveway.yaml_flows.document import Mistake
from giveway.yaml_flows.flow import YamlFlow
from giveway.yaml_flows.shapes import MistakeCollector
from giveway.yaml_flows.source import Source


def load_into(app: Registry, path: Path) -> list[YamlFlow]:
    """Add the flows of a file or a folder to one app, in place of their earlier versions."""

    def apps_of(project: str) -> list[Registry]:
        if project != app.project:
            raise InvalidInput(f"It is of project {project!r}, and the app of {app.project!r}.")
        return [app]

    found = flow_files.files_in(path) if path.is_dir() else filter(Path.exists, [path])
    files = [file.resolve() for file in found if flow_files.is_yaml(file)]
    if not files:
        raise NotFound(f"There is no .yaml or .yml file at {path}.")
    keys = set(map(flow_files.file_key, files))
    app.remove_flows(lambda flow: flow.spec.file in keys)
    if errors := add_flows(files, apps_of):
        raise InvalidInput("\n".join(f"{file} does not load: {e}" for file, e in errors.items()))
    return [f for f in app.flows.values() if isinstance(f, YamlFlow) and f.spec.file in keys]


def add_flows(files: list[Path], apps_of: Callable[[str], Sequence[Registry]]) -> dict[Path, str]:
    """Add each file's flow to the first app of its project. Return the errors, by file."""
    linker = _Linker(apps_of)
    sources: dict[tuple[str, str], list[Source]] = {}
    for file in files:
        with linker.recording_error(file):
            found = source.read(file)
            sources.setdefault((found.project, found.name), []).append(found)
    for same_name in sources.values():
        for found in same_name:
            with linker.recording_error(found.file):
                linker.add(found, [str(other.file) for other in same_name if other is not found])
    linker.link()
    return linker.errors


class _Linker:
    def __init__(self, apps_of: Callable[[str], Sequence[Registry]]) -> None:
        self.errors: dict[Path, str] = {}
        self._apps_of = apps_of
        self._flows: dict[Path, YamlFlow] = {}
        self._names: dict[Path, str] = {}

    @contextmanager
    def recording_error(self, file: Path) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self.errors[file] = str(error)
        except OSError as error:
            self.errors[file] = f"It cannot be read: {error.strerror}."
        if file in self.errors and (flow := self._flows.pop(file, None)):
            flow.registry.remove_flows(lambda other: other is flow)

    def add(self, found: Source, same_name: list[str]) -> None:
        apps, mistakes = self._apps_of(found.project), MistakeCollector()
        self._names[found.file] = found.name
        same_name += [str(a.flows[found.name].spec.file) for a in apps if found.name in a.flows]
        if same_name:
            raise Mistake(
                found.line("name"),
                f"A flow in {same_name[0]} is named {found.name!r} too. Give one another `name`.",
            )
        with mistakes.at(found.line("labels")):  # Only their number is not checked one by one.
            try:
                flow = YamlFlow(apps[0], found, apps)
            except InvalidInput:
                _check_each_option(found, apps)
                raise
            self._flows[found.file] = flow
            apps[0].add(flow)
        mistakes.finish()

    def link(self) -> None:
        """Check children before their parents, so that a child's mistake rules out its parent."""
        may_end: set[tuple[Path, Path]] = set()
        while True:
            children = {
                file: [child for child in self._children(flow) if (file, child) not in may_end]
                for file, flow in self._flows.items()
            }
            try:
                order = list(TopologicalSorter(children).static_order())
                break
            except CycleError as error:
                may_end |= self._check_loop(error.args[1][::-1])
        for file in order:
            with self.recording_error(file):
                mistakes = MistakeCollector()
                self._check_steps(self._flows[file], mistakes)
                _schedule(self._flows[file], mistakes)
                mistakes.finish()

    def _children(self, flow: YamlFlow) -> list[Path]:
        every = flow.source.definition.every_step()
        names = [step.subject for step, _, _ in every if step.kind is Kind.FLOW]
        found = (flow.registry.flows.get(name) for name in names)
        return [c.source.file for c in found if isinstance(c, YamlFlow)]

    def _check_loop(self, loop: list[Path]) -> set[tuple[Path, Path]]:
        """Return a parent and child at which a condition may end the loop, or refuse its flows."""
        flows = [self._flows[file] for file in loop]
        starts = {}
        for flow, child in pairwise(flows):
            if (start := _certain_start(flow, child.name)) is None:
                return {(flow.source.file, child.source.file)}
            starts[flow.source.file] = flow.source.line(*start.place, "flow")
        message = f"These flows would never end: {' starts '.join(flow.name for flow in flows)}."
        for file, line in starts.items():
            with self.recording_error(file):
                raise Mistake(line, message)
        return set()

    def _check_steps(self, flow: YamlFlow, mistakes: MistakeCollector) -> None:
        for step, at, _ in flow.source.definition.every_step():
            if step.cleanup is not None and step.cleanup.kind is Kind.DISPATCHER:
                with mistakes.at(flow.source.line(*at, "cleanup", "dispatcher")):
                    Callee(flow.names.dispatcher(step.cleanup.subject)).check_takes_an_output()
            if step.kind not in (Kind.DISPATCHER, Kind.FLOW):
                continue
            with mistakes.at(flow.source.line(*at, step.kind)):
                self._refuse_broken_child(flow, step)
                find = flow.names.child if step.kind is Kind.FLOW else flow.names.dispatcher
                place = (*at, step.arguments_key)
                _checked(Callee(find(step.subject)), step.arguments, flow.source, place)

    def _refuse_broken_child(self, flow: YamlFlow, step: StepDefinition) -> None:
        if step.kind is Kind.FLOW and step.subject not in flow.app.flows:
            for file in self.errors:
                if self._names.get(file, file.stem) == step.subject:
                    raise InvalidInput(f"Flow {step.subject!r} has a mistake, in {file.name}.")


def _certain_start(flow: YamlFlow, child: str) -> PlacedStep | None:
    """Return a step that starts the child whatever happens."""
    for placed in flow.source.definition.every_step():
        around = (*placed.groups, placed.step)
        is_certain = all(step.condition is None and step.for_each is None for step in around)
        if is_certain and (placed.step.kind, placed.step.subject) == (Kind.FLOW, child):
            return placed
    return None


def _check_each_option(found: Source, apps: Sequence[Registry]) -> None:
    """Make the flow with one option at a time, so that each mistake gets its own line."""
    fields, mistakes = found.fields, MistakeCollector()
    alone: dict[Place, dict[str, Any]] = {(key,): {key: fields[key]} for key in fields}
    alone.pop(("labels",), None)
    for name, template in islice(fields.get("labels", {}).items(), MAX_LABELS):
        alone["labels", name] = {"labels": {name: template}}
    if "max_wait" in fields:
        alone["max_wait",]["debounce"] = fields.get("debounce")
    if "slots" in fields and "queue" in fields:
        alone["queue",]["slots"] = fields["slots"]
    for place, options in alone.items():
        with mistakes.at(found.line(*place)):
            YamlFlow(apps[0], replace(found, fields=options), apps)
    mistakes.finish()


def _checked(
    callee: Callee, given: dict[str, YamlValue], found: Source, place: Place
) -> dict[str, Any]:
    """Check the arguments, and return those without references, which only a run can resolve."""
    values, mistakes = {}, MistakeCollector()
    for name, value in given.items():
        with mistakes.at(found.line(*place, name)):
            callee.check_name(name)
            if not any(references.found_in(value.value)):
                values[name] = callee.fit(name, references.resolved(value, None))
    mistakes.finish()
    callee.check_complete(given)
    return values


def _schedule(flow: YamlFlow, mistakes: MistakeCollector) -> None:
    fields, line = flow.source.fields, flow.source.line
    schedules: dict[Place, dict[str, Any]] = {
        ("schedules", index): schedule for index, schedule in enumerate(fields.get("schedules", ()))
    }
    if "cron" in fields:
        schedules[()] = {"cron": fields["cron"]}
    defaults = {key: fields[key] for key in ("tz", "catch_up") if key in fields}
    for key in () if schedules else defaults:
        with mistakes.at(line(key)):
            raise InvalidInput(f"Expected `cron` or `schedules` for this {key} to apply to.")
    for place, schedule in schedules.items():
        with mistakes.at(line(*place, "cron")):
            given = schedule.get("params", {})
            values = _checked(Callee(flow), given, flow.source, (*place, "params"))
            if len(values) < len(given):
                raise InvalidInput("A schedule's params cannot hold expressions.")
            own = {key: schedule[key] for key in ScheduleOptions._fields if key in schedule}
            options = ScheduleOptions(**defaults | own)
            flow.registry.add_schedule(flow, options, values, schedule.get("name"))

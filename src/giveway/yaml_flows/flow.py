"""A flow whose body is a file's steps."""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec

from giveway import operations
from giveway.api.flow import Flow
from giveway.api.flow_options import FlowOptions
from giveway.api.registry import Registry
from giveway.api.step import Step
from giveway.common.catalog import key_parameters
from giveway.common.checks import storable
from giveway.common.errors import InvalidInput
from giveway.common.forms import Form
from giveway.yaml_flows import outline, params, start_options
from giveway.yaml_flows.arguments import Callee, Namespace
from giveway.yaml_flows.source import Source


class YamlFlow(Flow[..., Any]):
    maps_calls = False  # A mapping names the file's steps.
    parameters: params.DeclaredParameters

    def __init__(self, app: Registry, source: Source, apps: Sequence[Registry]) -> None:
        """Make the file's flow in `app`. It may name the flows and steps of any of `apps`."""
        declared = source.definition.params

        def body(**values: Any) -> Any:
            return self.bind(self.parameters.store(values, Form.JSON))()

        body.__doc__ = source.fields.get("description")
        body.__annotations__ = {name: params.hint_for(p) for name, p in declared.items()}
        body.__signature__ = params.signature(declared)  # type: ignore[attr-defined]
        # Schedules are added later, when they can be checked against the parameters.
        later = {"cron", "tz", "catch_up"}
        keys = FlowOptions.__annotations__.keys() & source.fields.keys() - later
        given = {key: source.fields[key] for key in keys} | {"name": source.name}
        options: Any
        options, queue = start_options.converted(given, declared)
        super().__init__(app, app.steps, body, options)
        self.source = source
        self.parameters = params.DeclaredParameters(self.name, declared)
        defaults = msgspec.json.decode(self.spec.key_defaults) | {
            name: declared[name].default
            for name in key_parameters(queue or "", "queue")
            if declared[name].default is not msgspec.UNSET
        }
        self.spec = msgspec.structs.replace(
            self.spec,
            file=storable(str(source.file.resolve())),
            queue_template=queue,
            key_defaults=msgspec.json.encode(defaults).decode(),
            outline=msgspec.json.encode(outline.of_definition(source.definition)).decode(),
        )
        if self.webhook is not None:
            self.spec = operations.webhooks.described(self.spec, self.webhook, self.parameters)
        self.registry, self.names = app, Namespace(apps)

    def bind(self, params: str) -> Callable[[], Any]:
        """Return the body. It checks the parameters once, and not against a later edit."""
        from giveway.yaml_flows import interpreter

        source = self.source
        return lambda: interpreter.execute(self.names, source, self.parameters, params)

    def warm_up(self) -> None:
        importlib.import_module("giveway.yaml_flows.interpreter")
        for expression in self.source.expressions:
            if expression.sole_reference is None:
                from giveway.yaml_flows import evaluator

                evaluator.compiled(expression.code)
        super().warm_up()

    def step_named(self, name: str) -> None:
        """Return None, since only a replay knows which dispatcher did a step."""

    def mappable_steps(self) -> Collection[str]:
        return {step.name for step, _, _ in self.source.definition.every_step() if step.is_mappable}

    def dispatchers(self) -> Mapping[str, Step[..., Any]]:
        return self.names.dispatchers

    def check_jdm(self, mapping: object) -> str:
        stored = super().check_jdm(mapping)
        entries = msgspec.json.decode(stored)
        for step, _, _ in self.source.definition.every_step():
            if entry := entries.get(step.name):
                try:
                    callee = Callee(self.names.dispatcher(entry["dispatcher"]))
                    callee.check_complete({*step.arguments, *(entry.get("config") or ())})
                except InvalidInput as error:
                    raise InvalidInput(f"jdm: {step.name}: {error}") from None
        return stored

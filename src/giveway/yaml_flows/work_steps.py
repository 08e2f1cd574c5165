"""The steps that do work, `run` and `dispatcher`, with their cleanups."""

import copy
import re
import shlex
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from giveway.api import caller, mappings, shell
from giveway.api.run import ANY_RESULT
from giveway.api.step import unwrap
from giveway.common.errors import GivewayError, InvalidInput, ShellFailed
from giveway.common.stored import plain_json
from giveway.common.values import Codec, digest
from giveway.workers.executors.shell_output import usable
from giveway.workers.replay import calls
from giveway.workers.replay.execution import Execution
from giveway.workers.runtime.code import StepCode
from giveway.yaml_flows import references
from giveway.yaml_flows.arguments import Callee, Namespace
from giveway.yaml_flows.definition import Definition, Kind, StepDefinition, YamlValue
from giveway.yaml_flows.expressions import FlowMistake
from giveway.yaml_flows.scalars import as_text
from giveway.yaml_flows.scope import Scope
from giveway.yaml_flows.step_format import error_class

_NO_SUCH_PROGRAM = 127
_LARGE_LIST = 8 * 1024  # characters
_LARGE_OUTPUT = 100 * 1024  # bytes, which is a little less than Linux allows in a variable
_RETRY_OPTIONS = ("retries", "backoff", "jitter")
_SHELL_FLAGS = {
    "bash": ["-eo", "pipefail", "-c"],
    **{name: ["-ec"] for name in ("sh", "dash", "ksh", "zsh")},
    **{name: ["-e"] for name in ("node", "perl", "ruby")},
}


class OutputCodec(Codec):
    """Reads a dispatcher's result as plain JSON, whatever its hint has become since."""

    def __init__(self, results: Codec) -> None:
        super().__init__(Any, results.what)
        self._results = results

    def round_trip(self, value: object) -> tuple[str, Any]:
        stored = self._results.dump_json(value)
        return stored, self.load(stored)

    def load(self, stored: str) -> Any:
        return super().load(plain_json(stored))


async def call(code: StepCode, bound: str = "", fingerprint: str = "") -> Any:
    driver = caller.required_driver(code.name, awaited=True)
    return unwrap(await calls.step(driver, code, (), {}, bound, fingerprint))


class WorkSteps:
    def __init__(
        self, execution: Execution, names: Namespace, definition: Definition, params: dict[str, Any]
    ) -> None:
        self._names, self._definition = names, definition
        self._setups = execution.setups = {}
        every = [placed.step for placed in definition.every_step()]
        self._variables = references.steps_by_variable(step.name for step in every)
        self._env = {name: as_text(value) for name, value in params.items()}
        # Giving a long list to the command of each of its items would take quadratic time.
        self._long_lists = {
            name: self._env.pop(name)
            for step in every
            for expression in references.found_in(step.for_each)
            for root, path in expression.references.values()
            for name in path[:1]
            if root == "params" and len(self._env.get(name, "")) > _LARGE_LIST
        }

    def is_async(self, step: StepDefinition) -> bool:
        dispatcher = self._names.dispatchers.get(self._dispatcher_name(step) or "")
        return dispatcher is not None and dispatcher.is_async

    async def do(self, step: StepDefinition, scope: Scope, path: str) -> Any:
        if self._dispatcher_name(step) is not None:
            code, bound, fingerprint = self._dispatch(step, scope, path)
            return await call(self._with_cleanup(code, step, scope), bound, fingerprint)
        code, fingerprint = self._command(step, scope, path, step.subject, step.options)
        try:
            return await call(self._with_cleanup(code, step, scope), "", fingerprint)
        except ShellFailed as error:
            # A path is easily written from the project's folder, and meant for this one.
            if error.status == _NO_SUCH_PROGRAM or "No such file" in error.stderr:
                cwd = self._folder(step, scope)
                error.args = (f"{error} (It ran in {cwd}; `cwd` names another folder.)",)
            if path != step.name:
                error.args = (f"Step {path!r}: {error}",)
            raise

    def _dispatcher_name(self, step: StepDefinition) -> str | None:
        assignment = mappings.assignment_for(step.name) if step.is_mappable else None
        if assignment is not None:
            return assignment.dispatcher
        return step.subject if step.kind is Kind.DISPATCHER else None

    def _folder(self, step: StepDefinition, scope: Scope) -> Path:
        cwd = step.options.get("cwd", "")
        # A command that is meant for a folder that was never made must not run in another.
        for expression in references.found_in(cwd) if self._definition.uses_paths else ():
            is_optional = all(it.root == "params" for it in expression.references.values())
            if not is_optional and references.evaluate(expression, scope) is None:
                raise expression.mistake("It is null, so the command has no `cwd` to run in.")
        return Path(self._definition.folder, references.resolve(cwd, scope, text=True))

    def _command(
        self, step: StepDefinition, scope: Scope, path: str, script: str, options: dict[str, Any]
    ) -> tuple[StepCode, str]:
        env = self._env | scope.names.get("variables", {})
        env |= {k: v for k, v in self._long_lists.items() if re.search(rf"\b{k}\b", script)}
        for variable in references.output_variables_in(script):
            env[variable] = as_text(usable(scope.names["steps"][self._variables[variable][0]]))
        env |= references.resolve(self._definition.env | step.env, scope, text=True)
        line = _line(script, step.options.get("shell", self._definition.shell))
        folder, timeout = self._folder(step, scope), options.get("timeout")
        code, fingerprint = shell.bound_step(path, line, env, folder, timeout)
        return _with_retries(code, options), fingerprint

    def _dispatch(self, step: StepDefinition, scope: Scope, path: str) -> tuple[StepCode, str, str]:
        """Return the code, a digest of its arguments, and one of what the file gives it."""
        given = {name: _resolved(value, scope) for name, value in step.arguments.items()}
        try:
            code, arguments = self._bound(step, given)
        except GivewayError as error:
            code, arguments = _failing(error), {}
        values = {name: it.value for name, it in given.items() if isinstance(it, YamlValue)}
        fingerprint = digest(values) if self._definition.uses_paths else ""
        code = replace(code, name=path, results=OutputCodec(code.results))
        return code, digest(arguments), fingerprint

    def _bound(
        self, step: StepDefinition, given: dict[str, YamlValue | InvalidInput]
    ) -> tuple[StepCode, dict[str, Any]]:
        dispatcher = self._names.dispatcher(str(self._dispatcher_name(step)))
        assignment = mappings.assignment_for(step.name)
        config = mappings.configured(dispatcher, assignment.config) if assignment else {}
        callee = Callee(dispatcher)
        for name, value in given.items():
            if name not in config and (assignment is None or callee.takes(name)):
                if isinstance(value, InvalidInput):
                    raise value
                config[name] = callee.fit(name, value)
        callee.check_complete(config)
        # It gets a copy, since a change to an earlier output would not be repeated on replay.
        code = dispatcher.code.with_arguments(**copy.deepcopy(config))
        return _with_options(code, step.options), config

    def _with_cleanup(self, code: StepCode, step: StepDefinition, scope: Scope) -> StepCode:
        cleanup = code.cleanup if step.cleanup is None else self._cleanup(step, step.cleanup, scope)
        if cleanup is None:
            return code
        if self._definition.uses_paths:
            cleanup = replace(cleanup, name=code.name)
        self._setups[code.name] = code = replace(code, cleanup=cleanup)
        return code

    def _cleanup(self, step: StepDefinition, cleanup: StepDefinition, scope: Scope) -> StepCode:
        """Return code that takes the step's output."""
        if cleanup.kind is Kind.DISPATCHER:
            try:
                return _with_options(self._names.dispatcher(cleanup.subject).code, cleanup.options)
            except GivewayError as error:
                return _failing(error)

        def prepared(output: Any) -> StepCode:
            variables = scope.names.get("variables", {}) | _output_variable(output)
            steps = scope.names["steps"].new_child({step.name: output})
            after = scope.with_names(steps=steps, variables=variables)
            return self._command(step, after, step.name, cleanup.subject, cleanup.options)[0]

        return replace(prepared(None), function=lambda output: prepared(output).function())


def _line(script: str, shell: str | None) -> str | list[str]:
    if shell is None:
        return script
    program, *flags = shlex.split(shell)
    return [program, *(flags or _SHELL_FLAGS.get(Path(program).name, ["-c"])), script]


def _output_variable(output: Any) -> dict[str, str]:
    """Return $GIVEWAY_OUTPUT, unless it would keep a cleanup from starting."""
    try:
        text = as_text(output)
    except InvalidInput:
        return {}
    return {} if "\0" in text or len(text.encode()) > _LARGE_OUTPUT else {"GIVEWAY_OUTPUT": text}


def _with_retries(code: StepCode, options: dict[str, Any]) -> StepCode:
    given = {key: options[key] for key in _RETRY_OPTIONS if key in options}
    if "retry_on" in options:
        given["retry_on"] = tuple(map(error_class, options["retry_on"]))
    return replace(code, **given)


def _with_options(code: StepCode, options: dict[str, Any]) -> StepCode:
    return replace(_with_retries(code, options), timeout=options.get("timeout", code.timeout))


def _resolved(value: YamlValue, scope: Scope) -> YamlValue | InvalidInput:
    """Return the value, or its error, which counts only if the dispatcher takes the value."""
    try:
        return references.resolved(value, scope)
    except InvalidInput as error:
        return error


def _failing(error: GivewayError) -> StepCode:
    """Return a step that fails. Code that has changed matters only if the step is not done."""

    def fail(*_: object) -> None:
        raise FlowMistake(str(error)) from None

    return StepCode("", fail, False, ANY_RESULT)

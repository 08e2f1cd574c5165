"""The body of every YAML flow: its order, conditions and loops, and what follows a failure.

Each decision follows from stored outcomes alone, so a replay takes the same way.
"""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from giveway.api import caller
from giveway.api.run import ANY_RESULT
from giveway.common import step_paths
from giveway.common.checks import storable
from giveway.common.errors import GivewayError, InvalidInput, ShellFailed, StorageError
from giveway.common.outcomes import NOTE, SETUP, Result
from giveway.common.reports import Finish
from giveway.common.secrets import secret
from giveway.common.values import Codec
from giveway.common.wording import counted
from giveway.workers.executors.shell_output import UnusableOutput
from giveway.workers.replay import calls, flow_driver
from giveway.workers.replay.execution import Execution, FinalSteps
from giveway.workers.runtime import failures
from giveway.workers.runtime.code import StepCode
from giveway.yaml_flows import expressions, facts, items, operators, params, references
from giveway.yaml_flows.arguments import Namespace
from giveway.yaml_flows.definition import Definition, Kind, Repeat, StepDefinition, needs, walk
from giveway.yaml_flows.expressions import FlowMistake
from giveway.yaml_flows.name_checks import is_per_item
from giveway.yaml_flows.other_steps import OtherSteps
from giveway.yaml_flows.scalars import as_text
from giveway.yaml_flows.scope import Scope
from giveway.yaml_flows.source import Source
from giveway.yaml_flows.work_steps import WorkSteps, call

_WORK = (Kind.RUN, Kind.DISPATCHER, Kind.FLOW, Kind.GROUP)


class RunDefinition(msgspec.Struct, omit_defaults=True):
    """What a run stores first, so that no edit of the file changes the rest of it."""

    definition: Definition
    params: dict[str, Any]
    facts: dict[str, Any] = {}


class _RunDefinitionCodec(Codec):
    """Skips the check for secrets, since a short one may be in a command or a path by chance."""

    def round_trip(self, value: object) -> tuple[str, RunDefinition]:
        stored = msgspec.json.encode(value).decode()
        return stored, self.load(stored)

    def load(self, stored: str) -> RunDefinition:
        return msgspec.json.decode(stored, type=RunDefinition)


def execute(
    names: Namespace, source: Source, declared: params.DeclaredParameters, stored: str
) -> Any:
    execution = caller.required_driver("a YAML flow", awaited=False).execution

    def begin() -> RunDefinition:
        roots = {it.root for found in source.expressions for it in found.references.values()}
        known = facts.of_beginning(execution, roots)
        return RunDefinition(source.definition, declared.with_defaults(stored), known)

    codec = _RunDefinitionCodec(RunDefinition, "The definition")
    begun = flow_driver.run_sync(call(StepCode(step_paths.DEFINITION, begin, False, codec)))
    try:
        return Interpreter(execution, names, begun).run()
    except FlowMistake as error:
        message = str(error)
    raise FlowMistake(message)  # Its traceback through the evaluator would tell a user nothing.


class Interpreter:
    """Executes the steps. It starts an event loop only if some overlap or are async."""

    def __init__(self, execution: Execution, names: Namespace, stored: RunDefinition) -> None:
        self._execution = execution
        self._definition = definition = stored.definition
        self._scope = Scope({"params": stored.params, **stored.facts}).for_steps(definition.steps)
        self._work = WorkSteps(execution, names, definition, stored.params)
        self._others = OtherSteps(execution, names)

    def run(self) -> Any:
        definition, execution = self._definition, self._execution
        if definition.final_steps:
            # As a setup, it tells the scheduler that a stop must let the run clean up.
            flow_driver.run_sync(_note(step_paths.FINALLY, SETUP, Result.DONE))
            execution.final_steps = FinalSteps(self._finish, self._overlaps(definition.final_steps))
        for name in definition.secrets:
            secret(name)
        if self._overlaps(definition.steps):
            from giveway.workers.replay.async_flows import AsyncFlowDriver

            if error := flow_driver.run_sync(AsyncFlowDriver(execution).run(self._error_of_steps)):
                raise error[0]
        else:
            flow_driver.run_sync(self._steps(definition.steps, self._scope, ""))
        if definition.result is not None:
            return references.resolve(definition.result.value, self._scope)
        last = next((step for step in reversed(definition.steps) if step.kind in _WORK), None)
        return last and _without_unusable(last, self._scope.names["steps"][last.name])

    def _overlaps(self, steps: list[StepDefinition]) -> bool:
        return any(
            step.after is not None or step.parallel > 1 or self._work.is_async(step)
            for step, _, _ in walk(steps)
        )

    async def _error_of_steps(self) -> list[Exception]:
        """Run the steps. Their error is returned, so that its traceback has none of the loop."""
        try:
            await self._steps(self._definition.steps, self._scope, "")
        except Exception as error:
            return [error]
        return []

    async def _finish(self, report: Finish) -> list[Exception]:
        """Run each step under `finally`, even after another has failed. Return their errors."""
        status = StepCode(
            step_paths.STATUS, lambda: facts.of_ending(self._execution, report), False, ANY_RESULT
        )
        ending, steps = await call(status), self._definition.final_steps
        run = self._scope.names.get("run", {}) | ending
        scope = self._scope.with_names(run=run, variables={"GIVEWAY_STATUS": ending["status"]})
        errors: list[Exception] = []
        await self._steps(steps, scope.for_steps(steps), "", errors)
        return errors

    async def _steps(
        self,
        steps: list[StepDefinition],
        scope: Scope,
        prefix: str,
        errors: list[Exception] | None = None,
    ) -> None:
        """Run each step once its `after` steps have ended. With `errors`, collect them there."""

        async def do(step: StepDefinition) -> None:
            try:
                scope.names["steps"][step.name] = await self._step(step, scope, prefix + step.name)
            except Exception as error:
                if errors is None:
                    raise
                errors.append(error)

        if self._execution.branches is None:
            for step in steps:
                await do(step)
            return
        import asyncio

        graph = needs(steps)
        ended = {name: asyncio.Event() for name in graph}

        async def in_turn(step: StepDefinition) -> None:
            for name in graph[step.name]:
                await ended[name].wait()
            await do(step)
            ended[step.name].set()

        await _together(map(in_turn, steps))

    async def _step(self, step: StepDefinition, scope: Scope, path: str) -> Any:
        has_own_condition = is_per_item(step)
        if not has_own_condition and await self._skips(step, scope, path):
            return None
        if step.for_each is None:
            return await self._attempt(step, scope, path)
        with _mistakes_of(path):
            found = items.of_loop(step.for_each, scope)
        outputs: list[Any] = [None] * len(found)
        left = enumerate(found)

        async def take_items() -> None:
            for index, item in left:
                variables = scope.names.get("variables", {}) | {"item": as_text(item)}
                its_scope = scope.with_names(item=item, variables=variables)
                its_path = step_paths.numbered(path, index + 1, items.caption(item))
                if not (has_own_condition and await self._skips(step, its_scope, its_path)):
                    outputs[index] = await self._attempt(step, its_scope, its_path)

        if not found:
            await _note(path, NOTE, Result.SKIPPED, log="Skipped: for_each has no items.")
        elif step.parallel == 1:
            await take_items()
        else:
            await _together(take_items() for _ in found[: step.parallel])
        return outputs

    async def _skips(self, step: StepDefinition, scope: Scope, path: str) -> bool:
        if step.condition is None or _holds(step.condition, scope, path):
            return False
        why = " ".join(step.condition.split())
        await _note(path, NOTE, Result.SKIPPED, log=f"Skipped: `{why}` is false.")
        return True

    async def _attempt(self, step: StepDefinition, scope: Scope, path: str) -> Any:
        """Do a step or one of its items, and pass over its failure if the file says so."""
        try:
            if step.repeat is not None:
                return await self._rounds(step, step.repeat, scope, path)
            if step.kind is Kind.GROUP:
                inner = scope.for_steps(step.steps)
                with _failures_passed_up(lambda: inner, scope):
                    await self._steps(step.steps, inner, f"{path}/")
                return _own(inner, "steps")
            return await self._action(step, scope, path)
        except Exception as error:
            scope.names["failed"][step.name] = True
            if not step.continue_on_error or isinstance(error, FlowMistake | StorageError):
                raise
            text = _describe(error)
        self._execution.cleanup_error = None
        label, said = path + step_paths.CONTINUED, "It has failed, and the flow goes on."
        stored = await _note(label, NOTE, Result.DONE, text, said)
        scope.names["errors"][step.name] = scope.names["errors"][step.name] or stored
        return None

    async def _action(self, step: StepDefinition, scope: Scope, path: str) -> Any:
        if self._definition.uses_paths:
            calls.STEP_PATH.set(path)
        try:
            if step.is_mappable:
                return await self._work.do(step, scope, path)
            return await self._others.by_kind[step.kind](step, scope)
        except InvalidInput as error:
            # What a dispatcher's own code raises is a failure like any other.
            kind = InvalidInput if step.kind is Kind.DISPATCHER else FlowMistake
            kind = FlowMistake if isinstance(error, FlowMistake) else kind
            raise kind(f"Step {path!r}: {error}") from error.__cause__

    async def _rounds(self, step: StepDefinition, repeat: Repeat, scope: Scope, path: str) -> Any:
        inner, previous = scope.for_steps(step.steps), None
        with _failures_passed_up(lambda: inner, scope):
            for number in range(1, repeat.max + 1):
                inner = scope.for_steps(step.steps).with_names(previous=previous, round=number)
                await self._steps(step.steps, inner, f"{step_paths.numbered(path, number)}/")
                if _holds(repeat.until, inner, path):
                    return _own(inner, "steps")
                previous = {it: _own(inner, it) for it in ("failed", "errors")}
                previous |= _own(inner, "steps")

        def give_up() -> None:
            rounds = counted(repeat.max, "round")
            raise GivewayError(f"Step {path!r}: `{repeat.until}` is still false after {rounds}.")

        return await call(StepCode(path + step_paths.ROUNDS, give_up, False, ANY_RESULT))


async def _together(branches: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run the branches at once. The first to fail ends the others, and its error is raised."""
    import asyncio

    try:
        async with asyncio.TaskGroup() as group:
            for branch in branches:
                group.create_task(branch)
        return
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
    raise first


async def _note(
    label: str, kind: str, status: Result, text: str | None = None, log: str = ""
) -> str | None:
    driver = caller.required_driver(label, awaited=True)
    return await calls.note(driver, label, kind, status, text, log)


def _holds(condition: str, scope: Scope, path: str) -> bool:
    with _mistakes_of(path):
        return operators.is_true(references.evaluate(expressions.read(condition), scope))


@contextmanager
def _mistakes_of(path: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise FlowMistake(f"Step {path!r}: {error}") from None


@contextmanager
def _failures_passed_up(last: Callable[[], Scope], outer: Scope) -> Iterator[None]:
    """Let the steps after a group see which of its steps have failed, in its last round."""
    try:
        yield
    finally:
        for root in ("failed", "errors"):
            for name, value in _own(last(), root).items():
                outer.names[root][name] = outer.names[root][name] or value


def _own(scope: Scope, root: str) -> dict[str, Any]:
    return dict(scope.names[root].maps[0])


def _describe(error: Exception) -> str:
    """Return an error's headline. A command's has the end of its stdout too, as tests print."""
    stdout = error.stdout if isinstance(error, ShellFailed) else ""
    return storable(f"{failures.headline(error)}\n{stdout}".rstrip())


def _without_unusable(step: StepDefinition, output: Any) -> Any:
    """Return an output with null for what is too large or binary."""
    if isinstance(output, list) and step.for_each is not None:
        one = msgspec.structs.replace(step, for_each=None)
        return [_without_unusable(one, each) for each in output]
    if isinstance(output, dict) and step.steps:
        return {it.name: _without_unusable(it, output[it.name]) for it in step.steps}
    return None if isinstance(output, UnusableOutput) else output

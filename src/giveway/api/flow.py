"""A flow, and starting it."""

from __future__ import annotations

import functools
import inspect
import json
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

from giveway import operations
from giveway.api import awaiting, caller, importing, mappings
from giveway.api.app_base import AppBase
from giveway.api.flow_options import FlowOptions, spec_of
from giveway.api.run import Run
from giveway.api.signatures import hint_of, signature_of
from giveway.api.step import Step
from giveway.common import checks, commands
from giveway.common.errors import InvalidInput
from giveway.common.status import FlowStatus
from giveway.common.values import Codec
from giveway.operations import views
from giveway.operations.client import Client
from giveway.operations.flows import StartOptions, start_command
from giveway.operations.parameters import Parameters
from giveway.operations.temporary_worker import run_to_end
from giveway.workers.runtime.code import StepCode, Tracer
from giveway.workers.runtime.scope import CURRENT

P = ParamSpec("P")
R = TypeVar("R")


class Starter(Generic[P, R]):
    """A flow, with the options of one start."""

    def __init__(self, flow: Flow[P, R], options: StartOptions) -> None:
        self._flow = flow
        self._options = options

    def options(self, **options: Unpack[StartOptions]) -> Starter[P, R]:
        """Give options to one start: `flow.options(priority=5).start(...)`."""
        return Starter(self._flow, {**self._options, **options})

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Queue a run. It is on disk when this returns. Inside a flow, the run is its child."""
        return self._start([self._store(args, kwargs)])[0]

    @awaiting.required
    async def astart(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        return (await self._astart([self._store(args, kwargs)]))[0]

    def start_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Run[R]]:
        """Queue a run for each dict of parameters: all of them in one commit, or none."""
        return self._start(self._store_each(calls))

    @awaiting.required
    async def astart_many(self, calls: Iterable[Mapping[str, Any]]) -> list[Run[R]]:
        return await self._astart(self._store_each(calls))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Start, and wait for the result, with a worker in this process if none is alive.

        Inside an event loop, calling an `async def` flow gives an awaitable, as `acall` does.
        """
        if self._flow.is_async and _in_event_loop():
            return self.acall(*args, **kwargs)  # type: ignore[return-value]
        caller.waiting_driver("call", awaited=False)
        caller.refuse_waiting_in_a_step(self._flow.app.client)
        run = self.start(*args, **kwargs)
        if not CURRENT.get():
            _run_to_end(run)
            return run.result(0)
        return run.result()

    @awaiting.required
    async def acall(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        caller.refuse_waiting_in_a_step(self._flow.app.client)
        run = await self.astart(*args, **kwargs)
        if not CURRENT.get():
            await caller.wait_on_a_thread(functools.partial(_run_to_end, run))
            return run.result(0)
        return await run.aresult()

    def _store(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        with self._flow.app.client.files():
            return self._flow.parameters.from_call(args, kwargs)

    def _store_each(self, calls: Iterable[Mapping[str, Any]]) -> list[str]:
        stored = []
        for index, kwargs in enumerate(calls):
            try:
                if not isinstance(kwargs, Mapping):
                    raise InvalidInput(
                        f"Expected a dict of parameters, not {type(kwargs).__name__}."
                    )
                stored.append(self._store((), kwargs))
            except InvalidInput as error:
                raise InvalidInput(f"Item {index} of start_many: {error}") from None
        return stored

    def _start(self, params: list[str]) -> list[Run[R]]:
        if self._options.get("connection") is not None:
            return self._start_in_transaction(params)
        return self._handles(caller.send(*self._request(params)))

    async def _astart(self, params: list[str]) -> list[Run[R]]:
        if self._options.get("connection") is not None:
            return self._start_in_transaction(params)
        return self._handles(await caller.asend(*self._request(params)))

    def _start_in_transaction(self, params: list[str]) -> list[Run[R]]:
        if caller.driver() is not None:
            raise InvalidInput(
                "A flow's own code cannot start with `connection`: a replay would start the run "
                "again. Do it in the step that holds the transaction."
            )
        client = self._flow.app.client
        return self._handles(client.post(self._command(params), self._options["connection"]))

    def _command(self, params: list[str]) -> commands.Start:
        importing.refuse_while_loading("start a run")
        return start_command(self._flow.spec, params, caller.actor(), self._options, self._flow)

    def _request(self, params: list[str]) -> tuple[Client, str, object, commands.Start]:
        flow = self._flow
        command = self._command(params)
        arguments = None if caller.driver() is None else flow.parameters.arguments(params)
        return flow.app.declared_client(), f"start {flow.name}", arguments, command

    def _handles(self, run_ids: list[int]) -> list[Run[R]]:
        app, results = self._flow.app, self._flow.results
        return [Run(app, run_id, results) for run_id in run_ids]


class Flow(Starter[P, R]):
    maps_calls = True  # A mapping applies to the step functions that its code calls.

    def __init__(
        self,
        app: AppBase,
        steps: Mapping[str, Step[..., Any]],
        function: Callable[..., Any],
        options: FlowOptions,
    ) -> None:
        super().__init__(self, {})
        functools.update_wrapper(self, function)
        checks.options("A flow", options, FlowOptions.__annotations__)
        self.app = app
        self._steps = steps
        self.function = function
        self.name = checks.name("A flow's name", options.get("name") or function.__name__)
        self.is_async = inspect.iscoroutinefunction(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInput(f"Flow {self.name!r} is a generator. A flow returns its result.")
        self.backoff = checks.seconds("backoff", options.get("backoff", 1))
        self.jitter = checks.jitter(options.get("jitter", 0))
        self.retry_on = checks.retry_on(options.get("retry_on"))
        self.cleanup_timeout = checks.seconds(
            "cleanup_timeout", options.get("cleanup_timeout", 300)
        )
        hint = functools.partial(hint_of, function)
        self.parameters = Parameters(self.name, signature_of(function), hint)
        self.spec = spec_of(app.project, function, self.parameters, options)
        self.cron, self.tz = options.get("cron"), options.get("tz")
        self.catch_up = options.get("catch_up")
        self.webhook = options.get("webhook")
        if self.cron is None and (self.tz, self.catch_up) != (None, None):
            what = "catch_up" if self.tz is None else "tz"
            raise InvalidInput(f"Flow {self.name!r} has a {what}, and no cron for it to apply to.")
        if self.webhook is not None:
            self.spec = operations.webhooks.described(self.spec, self.webhook, self.parameters)

    def __repr__(self) -> str:
        return f"<Flow {self.name}>"

    @cached_property
    def results(self) -> Codec:
        return Codec(hint_of(self.function, "return"), f"The result of flow {self.name!r}")

    @property
    def tracer(self) -> Tracer | None:
        return None if self.app.spans is None else self.app.spans()

    @property
    def status(self) -> FlowStatus:
        view = self.app.context().read(views.flows.get, self.app.project, self.name)
        return FlowStatus(view["status"])

    def stop(self, *, force: bool = False) -> None:
        """Stop the going runs and take the queued ones out of the queue, in one step.

        `force` skips their cleanup, or ends it.
        """
        context = self.app.context("stop flow", self.name)
        operations.flows.stop(context, self.app.project, self.name, force)

    def pause(self) -> None:
        """Put the flow on hold: its queued runs stay queued, and going ones go on."""
        context = self.app.context("pause flow", self.name)
        operations.flows.set_paused(context, self.app.project, self.name, True)

    def resume(self) -> None:
        context = self.app.context("resume flow", self.name)
        operations.flows.set_paused(context, self.app.project, self.name, False)

    def unmap(self) -> None:
        """Remove the flow's kept mapping. Runs that have begun keep theirs."""
        context = self.app.context("unmap flow", self.name)
        operations.flows.forget_mapping(context, self.app.project, self.name)

    def mappable_steps(self) -> Collection[str]:
        return self._steps

    def dispatchers(self) -> Mapping[str, Step[..., Any]]:
        return self._steps

    def check_jdm(self, mapping: object) -> str:
        """Check a job dispatcher mapping, and return it as it is stored."""
        dispatchers = self.dispatchers()
        stored = mappings.check(mapping, self.mappable_steps(), dispatchers)
        for name, entry in json.loads(stored).items() if self.maps_calls else ():
            if entry and dispatchers[entry["dispatcher"]].is_async != dispatchers[name].is_async:
                raise InvalidInput(
                    f"jdm: {entry['dispatcher']!r} cannot stand in for {name!r}: only one of them "
                    "is an `async def`."
                )
        return stored

    def bind(self, params: str) -> Callable[[], Any]:
        _ = self.results.adapter  # This reports a type that cannot be stored before any work.
        body = functools.partial(self.function, **self.parameters.load(params))
        return functools.partial(awaiting.achecked if self.is_async else awaiting.checked, body)

    def warm_up(self) -> None:
        _ = self.results.adapter, self.parameters.codec.adapter

    def step_named(self, name: str) -> StepCode | None:
        step = self._steps.get(name)
        return None if step is None else step.code


def name_in(app: AppBase, flow: Flow[..., Any] | str | None) -> str | None:
    """Return the name of a flow of the app's project, which is given as itself or by name."""
    if not isinstance(flow, Flow):
        return flow
    if flow.app.project != app.project:
        raise InvalidInput(
            f"Flow {flow.name!r} is in project {flow.app.project!r}, not in {app.project!r}. "
            "Use that project's app."
        )
    return flow.name


def _run_to_end(run: Run[Any], cancelled: threading.Event | None = None) -> None:
    start_worker = functools.partial(run.app.start_worker, only_for_run=run.id)
    run_to_end(run.app.client, run.id, start_worker, caller.actor(), cancelled=cancelled)


def _in_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None

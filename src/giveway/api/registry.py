"""Registering an app's flows, steps, queues and schedules."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from msgspec.structs import replace

from giveway.api import importing
from giveway.api.app_base import AppBase
from giveway.api.flow import Flow
from giveway.api.flow_options import FlowOptions
from giveway.api.step import Step, StepOptions
from giveway.common import checks
from giveway.common.catalog import Catalog, CatchUp, QueueSpec, ScheduleSpec
from giveway.common.cron import ScheduleOptions
from giveway.common.errors import InvalidInput, unknown
from giveway.common.status import QueueOrder
from giveway.common.values import digest
from giveway.operations.client import Client

if TYPE_CHECKING:
    from giveway.api.schedule_warning import ScheduleWarning

if TYPE_CHECKING:
    from giveway.common.webhooks import SignalWebhook

P = ParamSpec("P")
R = TypeVar("R")


class FlowDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Flow[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Flow[P, R]: ...


class Registry(AppBase):
    def __init__(self, project: str, client: Client) -> None:
        super().__init__(project, client)
        self.flows: dict[str, Flow[..., Any]] = {}
        self.steps: dict[str, Step[..., Any]] = {}
        self.declared_schedules: dict[ScheduleSpec, None] = {}
        self._schedule_warning: ScheduleWarning | None = None
        self._named_schedules: dict[str, ScheduleSpec] = {}
        self._lasting_workers = 0
        self.webhooks: dict[str, SignalWebhook] = {}
        self._queues: dict[str, QueueSpec] = {}
        self._listeners: list[Callable[[], None]] = []

    def queue(self, name: str, slots: int = 1, order: QueueOrder | str = "fifo") -> None:
        """Declare a queue. A live change outlasts restarts, until this number is edited.

        With `order="fair"`, keys take turns, each with the children of its runs.
        """
        name, slots = checks.name("A queue's name", name), checks.whole("slots", slots)
        order = checks.choice("order", order, QueueOrder)
        self._queues[name] = QueueSpec(self.project, name, slots, order)
        self._changed()

    @overload
    def flow(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Flow[P, R]: ...
    @overload
    def flow(self, function: Callable[P, R], /) -> Flow[P, R]: ...
    @overload
    def flow(self, name: str, /, **options: Any) -> FlowDecorator: ...
    @overload
    def flow(self, /, **options: Unpack[FlowOptions]) -> FlowDecorator: ...
    def flow(self, first: Any = None, /, **options: Any) -> Any:
        """Make a function a flow, bare or with options."""

        def register(function: Callable[..., Any]) -> Flow[..., Any]:
            given: Any = {"name": first, **options} if isinstance(first, str) else options
            flow: Flow[..., Any] = Flow(self, self.steps, function, given)
            _refuse_second_closure(self.flows.get(flow.name), flow)
            return self.add(flow)

        return register(first) if callable(first) else register

    @overload
    def step(self, function: Callable[P, R], /) -> Step[P, R]: ...
    @overload
    def step(self, name: str, /, **options: Any) -> Callable[[Callable[P, R]], Step[P, R]]: ...
    @overload
    def step(self, /, **options: Unpack[StepOptions]) -> Callable[[Callable[P, R]], Step[P, R]]: ...
    def step(self, first: Any = None, /, **options: Any) -> Any:
        """Make a function a step, bare or with options."""

        def register(function: Callable[..., Any]) -> Step[..., Any]:
            given: Any = {"name": first, **options} if isinstance(first, str) else options
            step = Step(self, function, given)
            self.steps[step.name] = step
            return step

        return register(first) if callable(first) else register

    def add(self, flow: Flow[P, R]) -> Flow[P, R]:
        """Register a flow. The same function again, as in a notebook, replaces its earlier flow."""
        known = self.flows.get(flow.name)
        if known is not None and _origin(known) != _origin(flow):
            raise InvalidInput(
                f"Two flows are named {flow.name!r}: {_origin(known)} and {_origin(flow)}. "
                "Give one of them another `name`."
            )
        if flow.webhook is not None and flow.name in self.webhooks:
            raise second_webhook(flow.name)
        options = None if flow.cron is None else ScheduleOptions(flow.cron, flow.tz, flow.catch_up)
        own = [] if options is None else [_schedule(flow, options, {}, None)]
        if known is not None:
            self.remove_flows(lambda other: other is known)
        self.flows[flow.name] = flow
        self.declared_schedules.update(dict.fromkeys(own))
        self._changed()
        return flow

    def remove_flows(self, is_unwanted: Callable[[Flow[..., Any]], bool]) -> None:
        """Unregister some flows, with their schedules."""
        self.flows = {name: flow for name, flow in self.flows.items() if not is_unwanted(flow)}
        self.declared_schedules = {s: None for s in self.declared_schedules if s.flow in self.flows}

    def schedule(
        self,
        flow: Flow[..., Any] | str,
        cron: str,
        tz: str | None = None,
        params: Mapping[str, Any] | None = None,
        catch_up: CatchUp | str = "latest",
        expect_every: checks.Seconds | None = None,
        *,
        name: str | None = None,
    ) -> None:
        """Declare a schedule, for the workers that load this code. The zone is `tz`, or else UTC.

        Any other process stores one with `schedules.set`.
        """
        if isinstance(flow, str):
            if flow not in self.flows:
                raise unknown("flow", flow, self.flows)
            flow = self.flows[flow]
        if not isinstance(flow, Flow) or flow.app is not self:
            raise InvalidInput(f"schedule takes a flow of this app, not {flow!r}.")
        options = ScheduleOptions(cron, tz, catch_up, expect_every)
        spec = self.add_schedule(flow, options, params or {}, name)
        if not self._lasting_workers and not importing.is_importing():
            from giveway.api.schedule_warning import ScheduleWarning

            self._schedule_warning = self._schedule_warning or ScheduleWarning(self)
            self._schedule_warning.add(spec)

    def add_schedule(
        self,
        flow: Flow[..., Any],
        options: ScheduleOptions,
        params: Mapping[str, Any],
        name: str | None,
    ) -> ScheduleSpec:
        spec = _schedule(flow, options, params, name)
        if name is not None:
            known = self._named_schedules.get(name, spec)
            if known != spec and known in self.declared_schedules:
                raise InvalidInput(f"Two schedules are named {name!r}. Give one another `name`.")
            self._named_schedules[name] = spec
        self.declared_schedules[spec] = None
        self._changed()
        return spec

    def catalog(self) -> Catalog:
        specs = [flow.spec for flow in self.flows.values()]
        # A flow's own queue has one slot, unless the flow or `queue` gives it another number.
        slots = {spec.name: 1 for spec in specs if not (spec.queue or spec.queue_template)}
        slots |= {spec.queue or spec.name: spec.slots for spec in specs if spec.slots is not None}
        queues = {name: QueueSpec(self.project, name, count) for name, count in slots.items()}
        return Catalog(
            projects=[self.project],
            flows=specs,
            queues=list((queues | self._queues).values()),
            schedules=list(self.declared_schedules),
        )

    @contextmanager
    def on_change(self, listener: Callable[[], None], is_lasting: bool = True) -> Iterator[None]:
        """Tell a worker whenever the app gains a flow, a queue, a schedule or a subscriber."""
        self._listeners.append(listener)
        self._lasting_workers += is_lasting
        if is_lasting and self._schedule_warning is not None:
            self._schedule_warning.cancel()
        try:
            yield
        finally:
            self._listeners.remove(listener)
            self._lasting_workers -= is_lasting

    def _changed(self) -> None:
        self._is_declared = False
        for listener in self._listeners:
            listener()


def declarations(apps: Iterable[Registry]) -> tuple[list[Flow[..., Any]], Catalog]:
    """Return the flows and the catalog of these apps. Of two with one name, the later wins."""
    flows: dict[tuple[str, str], Flow[..., Any]] = {}
    queues: dict[tuple[str, str], QueueSpec] = {}
    merged = Catalog()
    for app in apps:
        own = app.catalog()
        flows |= {(app.project, name): flow for name, flow in app.flows.items()}
        queues |= {(queue.project, queue.name): queue for queue in own.queues}
        merged.projects += own.projects
        merged.schedules += own.schedules
        merged.subscribers += own.subscribers
    merged.flows, merged.queues = [flow.spec for flow in flows.values()], list(queues.values())
    return list(flows.values()), merged


def _schedule(
    flow: Flow[..., Any], options: ScheduleOptions, params: Mapping[str, Any], name: str | None
) -> ScheduleSpec:
    """Check a schedule as it is declared, so that no tick can fail to start its flow."""
    spec = options.spec(flow.app.project, flow.name, "{}")
    needs_none = all(p.default is not p.empty for p in flow.parameters.declared.values())
    try:
        stored = "{}" if needs_none and not params else flow.parameters.from_call((), params)
    except InvalidInput as error:
        raise InvalidInput(
            f"The schedule {options.cron!r} cannot start its flow. {error}"
        ) from None
    flow.spec.check_templates(stored)
    named = [] if name is None else [checks.name("A schedule's name", name)]
    its_id = digest([spec.project, spec.flow, (spec.cron, spec.tz), params, *named])
    return replace(spec, params=stored, id=its_id, name=name)


def _refuse_second_closure(known: Flow[..., Any] | None, flow: Flow[..., Any]) -> None:
    """Refuse flows that a loop or a factory makes of one `def`: the last would replace the rest."""
    if known is None or known.spec.file != flow.spec.file:
        return
    old, new = inspect.unwrap(known.function), inspect.unwrap(flow.function)
    if old is new or getattr(old, "__code__", old) is not getattr(new, "__code__", new):
        return
    if new.__closure__ or new.__defaults__ or new.__kwdefaults__:  # Otherwise they do the same.
        raise InvalidInput(
            f"Two flows are named {flow.name!r}: {_origin(flow)} is defined more than once, as "
            "in a loop or a factory. Give each its own `name`."
        )


def second_webhook(name: str) -> InvalidInput:
    return InvalidInput(f"Two webhooks are named {name!r}, and would have one URL. Rename one.")


def _origin(flow: Flow[..., Any]) -> str:
    return f"{flow.function.__module__}.{flow.function.__qualname__}"

"""`@app.on` functions, and calling one with an event."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from giveway import operations
from giveway.api.app_base import AppBase
from giveway.api.run import Event, Run, find_run
from giveway.common import checks
from giveway.common.errors import InvalidInput, unknown
from giveway.common.events import KINDS
from giveway.operations.client import Client
from giveway.operations.views.shapes import View, iso_time, stored_value
from giveway.workers.messages import EventRow, SubscriberSpec
from giveway.workers.runtime import django_connections, failures

if TYPE_CHECKING:
    from giveway.workers.runner.embedded_worker import EmbeddedWorker


class Notice(Event, frozen=True):
    """An event, with the run and the flow that it is about."""

    run: Run[Any] | None = None
    flow: str | None = None


class _Handler(NamedTuple):
    spec: SubscriberSpec
    function: Callable[[Notice], object]


class Periodic(Protocol):
    """A subscriber that is called at intervals, and not with events."""

    @property
    def every(self) -> float: ...

    def poll(self, worker_id: str) -> None: ...


class Subscribers:
    """`app.subscribers`: the app's own, and all that the database knows in its project."""

    def __init__(self, app: AppBase) -> None:
        self.app = app
        self.handlers: dict[str, _Handler] = {}
        self.periodic: dict[str, Periodic] = {}

    def add(
        self,
        kinds: tuple[str, ...],
        function: Callable[[Notice], object],
        name: str | None,
        retries: int,
        backoff: checks.Seconds,
        occasions: tuple[str, ...] | None = None,
        groups: bool = True,
    ) -> None:
        if not (name or hasattr(function, "__qualname__")):
            raise InvalidInput(f"The subscriber {function!r} needs a `name` to be known by.")
        name = checks.name("A subscriber's name", name or function.__qualname__)
        key = f"{self.app.project}/{name}/{'+'.join(sorted(kinds))}"
        tries = checks.whole("retries", retries), checks.seconds("backoff", backoff)
        if key in self.handlers:
            raise InvalidInput(f"Two subscribers are named {name!r}. Give one a `name`.")
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        spec = SubscriberSpec(key, self.app.project, kinds, *tries, None, file, occasions, groups)
        self.handlers[key] = _Handler(spec, function)

    def specs(self) -> list[SubscriberSpec]:
        timed = self.periodic.items()
        periodic = [SubscriberSpec(key, self.app.project, every=one.every) for key, one in timed]
        return [handler.spec for handler in self.handlers.values()] + periodic

    def lagging(self) -> list[str]:
        """Return the names of the app's `on` functions that have undelivered events."""
        specs = [one.spec for one in self.handlers.values() if one.spec.occasions is None]
        read, has_undelivered = self.app.client.read, operations.subscribers.has_undelivered
        return [s.name for s in specs if read(has_undelivered, s.name, s.project, s.kinds)]

    def redeliver(self, name: str, event: int | None = None) -> int:
        """Have one failed event delivered again, by its `seq`, or all. Return how many."""
        context = self.app.context("redeliver")
        return operations.subscribers.redeliver(context, self.app.project, name, event)

    def discard(self, name: str, event: int | None = None) -> int:
        """Give up on one failed event, by its `seq`, or on all. Return how many."""
        context = self.app.context("discard deliveries")
        return operations.subscribers.discard(context, self.app.project, name, event)

    def drop(self, name: str) -> None:
        """Forget one that no live worker declares, so that its events can be pruned."""
        operations.subscribers.drop(self.app.context("drop subscriber"), self.app.project, name)

    def list(self) -> list[View]:
        """Return each with its count of undelivered events, and its latest failed ones."""
        self.app.declared_client()
        return [*operations.subscribers.every(self.app.context(), self.app.project)["items"]]


def check_kinds(kinds: tuple[str, ...]) -> None:
    for kind in kinds or ("",):
        if kind not in KINDS:
            raise InvalidInput(str(unknown("event", str(kind), KINDS)))


def call(
    groups: Sequence[Subscribers],
    name: str,
    event: EventRow | None,
    worker_id: str,
    run_coroutine: Callable[[Coroutine[Any, Any, Any]], Any],
) -> None:
    """Call the subscriber of this name. Of two with the same name, the later wins."""
    group = next((g for g in reversed(groups) if name in g.handlers or name in g.periodic), None)
    if group is not None and event is None:
        group.periodic[name].poll(worker_id)
    elif group is not None and event is not None:
        seq, at, run_id, kind, data, flow = event
        run = None if run_id is None else find_run(group.app, run_id)
        values = stored_value(data)
        notice = Notice(
            seq, iso_time(at) or "", run_id, kind, values, run, flow or values.get("flow")
        )
        if inspect.iscoroutine(called := group.handlers[name].function(notice)):
            run_coroutine(called)


def deliver_in(
    worker: EmbeddedWorker, client: Client, groups: Sequence[Subscribers], *, notifies: bool
) -> Callable[[], None]:
    """Call the subscribers on the worker's threads. Return a function that adds new ones."""
    from giveway.operations.hosting.deliveries import Deliveries

    def call_here(name: str, event: EventRow | None) -> str | None:
        try:
            django_connections.close_old()
            call(groups, name, event, worker.id, worker.run_coroutine)
        except (Exception, SystemExit) as error:
            return failures.describe(error)
        finally:
            django_connections.close_old()
        return None

    def update() -> None:
        specs = [spec for group in groups for spec in group.specs()]
        deliveries.serve([spec for spec in specs if notifies or spec.occasions is None])

    deliveries = Deliveries(client, worker.id, call_here)
    worker.before_leaving.callback(deliveries.close)
    update()
    return update

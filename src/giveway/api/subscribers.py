"""Calling `@app.on` functions: after the commit, in order, at least once.

Each has a thread and a stored place in the event log, so one that fails or hangs holds up no run
and no other subscriber.
"""

from __future__ import annotations

import inspect
import logging
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from giveway.api.run import Event, Run
from giveway.common import checks
from giveway.common.commands import Delivered
from giveway.common.errors import GivewayError, InvalidInput, unknown
from giveway.common.events import KINDS
from giveway.operations.views.shapes import moment, stored_value
from giveway.store import events, subscribers, tasks
from giveway.workers.code import backoff_after

if TYPE_CHECKING:
    from giveway.api.app import App
    from giveway.workers.worker import Worker

log = logging.getLogger("giveway")

_POLL = 0.1  # seconds between looks at the event log
_PAGE = 100  # events between two writes of the place; a crash may repeat this many
_LAST_CALLS = 10.0  # seconds that a leaving worker gives its subscribers


class Notice(Event, frozen=True):
    """An event, with the run and the flow that it is about."""

    run: Run[Any] | None = None
    flow: str | None = None


class Subscriber(NamedTuple):
    name: str
    kinds: tuple[str, ...]
    function: Callable[[Notice], object]
    retries: int
    backoff: float

    @classmethod
    def of(
        cls,
        project: str,
        kinds: tuple[str, ...],
        function: Callable[[Notice], object],
        name: str | None,
        retries: int,
        backoff: checks.Seconds,
    ) -> Subscriber:
        if not (name or hasattr(function, "__qualname__")):
            raise InvalidInput(f"The subscriber {function!r} needs a `name` to be known by.")
        own_name = checks.name("A subscriber's name", name or function.__qualname__)
        tries = checks.whole("retries", retries), checks.seconds("backoff", backoff)
        return cls(f"{project}/{own_name}/{'+'.join(sorted(kinds))}", kinds, function, *tries)


def check_kinds(kinds: tuple[str, ...]) -> None:
    for kind in kinds or ("",):
        if kind not in KINDS:
            raise InvalidInput(str(unknown("event", str(kind), KINDS)))


_attended: weakref.WeakKeyDictionary[Worker, set[str]] = weakref.WeakKeyDictionary()


def attend(worker: Worker, apps: Iterable[App]) -> None:
    """Call the apps' subscribers from this worker's process, until the worker has left.

    Called again, it takes on those that are new.
    """
    known = _attended.setdefault(worker, set())
    for app in apps:
        if app.spans is not None and not app.subscribers.keys() <= known:
            worker.closing.callback(app.spans().flush)  # unwound after the couriers below
        for name in app.subscribers.keys() - known:
            courier = _Courier(app, app.subscribers[name], worker.id)
            worker.closing.callback(courier.close)
            courier.start()
        for notifier in app.notifiers:
            if notifier.stall_mark not in known:
                notifier.attend(worker)
        known.update(app.subscribers, (notifier.stall_mark for notifier in app.notifiers))


def behind(apps: Iterable[App]) -> list[str]:
    """The subscribers that have yet to hear an event."""
    names = []
    for app in (app for app in apps if app.subscribers):
        with app.client.reading() as sql:
            places = subscribers.places(sql)
            for name, kinds, *_ in app.subscribers.values():
                if events.of_kinds(sql, kinds, app.project, places[name].delivered, 1):
                    names.append(name)
    return names


class _Courier(threading.Thread):
    def __init__(self, app: App, subscriber: Subscriber, worker_id: str) -> None:
        super().__init__(name=f"giveway-on-{subscriber.name}", daemon=True)
        self._app, self._subscriber, self._worker_id = app, subscriber, worker_id
        self._leaving = threading.Event()
        self._abandoned = False
        self._seen = 0  # no event up to here is still owed

    def close(self) -> None:
        self._leaving.set()
        self.join(_LAST_CALLS)
        self._abandoned = True

    def run(self) -> None:
        is_last_round = False
        while not is_last_round:
            is_last_round = self._leaving.wait(_POLL)
            try:
                while not self._abandoned and self._deliver_a_page():
                    pass
            except GivewayError as error:
                log.warning("Subscriber %s must wait: %s", self._subscriber.name, error)
                self._leaving.wait(5)

    def _deliver_a_page(self) -> bool:
        name, client = self._subscriber.name, self._app.client
        with client.reading() as sql:
            if (last := events.last_seq(sql)) <= self._seen:
                return False
            self._seen = max(self._seen, subscribers.places(sql)[name].delivered)
            rows = events.of_kinds(
                sql, self._subscriber.kinds, self._app.project, self._seen, _PAGE
            )
        if not rows:
            self._seen = last
            return False
        delivered = client.send(Delivered(name, self._worker_id, self._seen))
        if delivered is None:
            return False  # another worker calls it
        try:
            for row in rows:
                if self._abandoned:
                    return False
                notice = self._notice(*row) if row[0] > delivered else None
                if notice is not None and self._is_ours(notice) and not self._call(notice):
                    return False
                self._seen = row[0]
        finally:
            client.send(Delivered(name, self._worker_id, self._seen))
        return True

    def _notice(
        self, seq: int, at: float, run_id: int | None, kind: str, data: str, flow: str | None
    ) -> Notice:
        run = None if run_id is None else self._app.run(run_id)
        return Notice(seq, moment(at) or "", run_id, kind, stored_value(data), run, flow)

    def _is_ours(self, notice: Notice) -> bool:
        """An event of no run names its project, or its task."""
        if notice.run_id is not None:
            return True
        project = notice.data.get("project")
        if project is None:
            with self._app.client.reading() as sql:
                project = tasks.get(sql, notice.data["task_id"]).project
        return bool(project == self._app.project)

    def _call(self, notice: Notice) -> bool:
        """False if the event is left for the next worker."""
        name, _, function, retries, backoff = self._subscriber
        for attempt in range(1, retries + 2):
            try:
                if inspect.iscoroutine(called := function(notice)):
                    import asyncio

                    asyncio.run(called)
                return True
            except (Exception, SystemExit):
                next_step = "Trying again." if attempt <= retries else "Going on to the next."
                log.exception("Subscriber %s failed on event %d. %s", name, notice.seq, next_step)
            if attempt <= retries and self._leaving.wait(backoff_after(attempt, backoff)):
                return False
        return True

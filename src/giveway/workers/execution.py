"""One run on one thread, from its assignment until it ends or is unwound."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from enum import Enum
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from giveway.common import reports
from giveway.common.errors import Fail, GivewayError, ReplayMismatch, Retry
from giveway.common.status import Status
from giveway.common.wire import Execute
from giveway.store import runs
from giveway.workers import failures
from giveway.workers.code import FlowCode, backoff_after
from giveway.workers.journal import Journal
from giveway.workers.notebook import Notebook
from giveway.workers.scope import CURRENT, Scope, Unwind

if TYPE_CHECKING:
    from giveway.workers.branches import Branches
    from giveway.workers.worker import Worker


class Leaving(Enum):
    HALT = "it was stopped"
    HAND_BACK = "it goes on with another worker"
    FORGET = "it is paused or has ended, and the scheduler needs no word"


class Execution:
    """Its own thread runs the flow; the worker's threads only set flags on it and `ring`."""

    def __init__(self, worker: Worker, order: Execute, code: FlowCode) -> None:
        self.worker = worker
        self.order = order
        self.run_id, self.epoch = order.run_id, order.epoch
        self.code = code
        self.mapping: dict[str, Any] = json.loads(order.jdm) if order.jdm else {}
        self.journal = Journal(worker.db, order.run_id)
        self.scope = Scope(self, None, order.attempt)
        self.steps: dict[Scope, None] = {}  # in flight
        self.thread = 0
        self.branches: Branches | None = None  # of an `async def` flow
        self.notebook: Notebook | None = None
        self.leaving: Leaving | None = None
        self.mismatch: ReplayMismatch | None = None
        self.pausing = False  # it has asked to pause, and not been refused or resumed
        self.has_news = False
        self.over = False
        self.open_waits: dict[str, reports.WaitSpec] = {}
        self._unsent: dict[str, reports.WaitSpec] = {}
        self._closed: list[str] = []
        self._has_paused = False
        self._sending = threading.Lock()
        self._lapses = 0
        self._bell: SimpleQueue[None] = SimpleQueue()

    def main(self) -> None:
        self.thread = threading.get_ident()
        try:
            tracer = self.code.tracer
            report = self._run() if tracer is None else tracer.execution(self, self._run)
        except BaseException as error:
            report = self._failed(error, hopeless=True)
        if self.leaving is Leaving.HALT:
            report = reports.Finish(self.run_id, self.epoch, Status.STOPPED)
        self.over = True
        self.send_notes(final=True)
        if self.leaving is Leaving.HAND_BACK and report.status is not Status.DONE:
            self.worker.link.tell(reports.HandBack(self.run_id, self.epoch))
        elif self.leaving is not Leaving.FORGET:
            self.worker.link.tell(report)
        self.worker.retire(self)

    def ring(self) -> None:
        self._bell.put(None)
        if self.branches is not None:
            self.branches.ring()

    def leave(self, why: Leaving, grace: float) -> None:
        if self.leaving is None or why is Leaving.HALT:
            self.leaving = why
        self.scope.tell(grace)
        self.ring()

    def check(self) -> None:
        """Before anything that has an effect."""
        if self.leaving is not None:
            raise Unwind
        if self.mismatch is not None:
            raise self.mismatch

    def confirm(self) -> None:
        """Before a step. If the worker's lease has lapsed, the run may be another's by now."""
        lapses = self.worker.presence.lapses()
        if lapses != self._lapses:
            self.ask(reports.Confirm(self.run_id, self.epoch))
            self._lapses = -1 if lapses is None else lapses

    def ask(self, report: reports.AnyReport) -> Any:
        """Answers None only to a run that may not go on here."""
        self.send_notes(final=True)
        answer = self.worker.link.ask(report)
        if answer is None:
            self.leaving = self.leaving or Leaving.FORGET
            raise Unwind
        return answer

    def open_wait(self, spec: reports.WaitSpec) -> None:
        self.open_waits[spec.name] = self._unsent[spec.name] = spec

    def close_wait(self, name: str, *, is_over: bool) -> None:
        was_open = self.open_waits.pop(name, None) is not None
        if self._unsent.pop(name, None) is None and was_open and not is_over:
            self._closed.append(name)

    def report_waits(self, *, pause: bool) -> bool:
        """Answers whether the run is paused now. Then `await_resume` must follow."""
        if not (pause or self._unsent or self._closed):
            return False
        opens, closes = list(self._unsent.values()), self._closed
        report = reports.Await(self.run_id, self.epoch, self.journal.read_up_to, opens, closes)
        if pause:
            report.pause_on = len(self.open_waits)
            if not self._has_paused:
                # An earlier execution may have left waits that this one does not come to.
                report.opens, report.closes = list(self.open_waits.values()), None
        self._unsent, self._closed = {}, []
        self._has_paused |= pause
        self.pausing = pause
        if self.ask(report) and pause:
            self.worker.keep_warm(self, report.epoch)
            return True
        self.pausing, self.has_news = False, True
        return False

    def await_resume(self) -> None:
        while self.pausing and self.leaving is None:
            self._bell.get()

    def await_news(self) -> None:
        while not self.has_news and self.leaving is None:
            self._bell.get()

    def read_news(self) -> None:
        if self.has_news:
            self.has_news = False
            while not self._bell.empty():
                self._bell.get()
            self.journal.catch_up()

    def is_replaying(self) -> bool:
        return self.journal.replays > 0

    def note(self, step: str | None, source: str, text: str) -> None:
        self.open_notebook().write(step, source, text)

    def open_notebook(self) -> Notebook:
        with self.worker.lock:
            self.notebook = self.notebook or Notebook()
            return self.notebook

    def send_notes(self, *, final: bool) -> None:
        if self.notebook is not None:
            # Or lines that the clock's thread has taken could arrive after the run's end.
            with self._sending:
                step = next((scope.step for scope in list(self.steps)), None)
                lines, activity = self.notebook.take(step, final=final)
                if lines or activity:
                    self.worker.link.tell(reports.Notes(self.run_id, self.epoch, lines, activity))

    def _run(self) -> reports.Finish:
        body = self.code.bind(self.order.params or self._recall())
        CURRENT.set(self.scope)
        try:
            try:
                self.scope.expose()
                self.check()
                value = self._in_event_loop(body) if self.code.is_async else body()
            finally:
                self.scope.shield()
        except BaseException as error:
            self.scope.shield()
            return self._failed(self.mismatch or error, hopeless=self.mismatch is not None)
        finally:
            CURRENT.set(None)
        # The flow may have swallowed what was meant to end it.
        self.check()
        return reports.Finish(self.run_id, self.epoch, Status.DONE, self.code.results.dump(value))

    def _recall(self) -> str:
        try:
            with self.worker.db.reading() as sql:
                params, jdm = runs.as_begun(sql, self.run_id)
            self.mapping = json.loads(jdm or "{}")
            self.journal.recall()
        except GivewayError:
            self.leaving = Leaving.HAND_BACK  # the database's fault, and not the run's
            raise
        return params

    def _in_event_loop(self, body: Callable[[], Any]) -> Any:
        from giveway.workers.branches import Branches

        self.branches = Branches(self)
        return self.branches.run(body)

    def _failed(self, error: BaseException, *, hopeless: bool) -> reports.Finish:
        if self.leaving is not None:
            return reports.Finish(self.run_id, self.epoch, Status.STOPPED)
        report = reports.Finish(
            self.run_id, self.epoch, Status.FAILED, None, failures.describe(error)
        )
        if not hopeless:
            report.retry_after = next_attempt_in(error, self.order.attempt, self.code.backoff)
        return report


def next_attempt_in(error: BaseException, attempt: int, backoff: float) -> float | None:
    """Seconds, or None if the error rules out another attempt."""
    if isinstance(error, Fail):
        return None
    if isinstance(error, Retry):
        return error.after
    return backoff_after(attempt, backoff)

"""A worker: takes the scheduler's orders, and keeps track of its executions."""

import os
import queue
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from giveway.common import reports
from giveway.common.catalog import Catalog
from giveway.common.errors import GivewayError
from giveway.common.guardian import Guardian
from giveway.common.status import Status
from giveway.common.wire import Downstream, Execute, Forget, Halt, Look
from giveway.store import schema
from giveway.store.database import Database
from giveway.store.rendezvous import Rendezvous
from giveway.workers import capture
from giveway.workers.code import FlowCode
from giveway.workers.execution import Execution, Leaving
from giveway.workers.link import Link
from giveway.workers.scope import Scope
from giveway.workers.threads import Threads
from giveway.workers.warm import WARM_SECONDS, WarmRuns

STOP_GRACE = 3.0  # seconds between telling a step to stop and interrupting it
DRAIN_GRACE = 30.0
_TICK = 0.05  # seconds between looks at deadlines and logs, while anything executes
_LINGER = 20  # ticks
_LAST_WORDS = 5.0  # seconds that leaving may wait for a scheduler


class Worker:
    def __init__(
        self,
        db: Database,
        rendezvous: Rendezvous,
        connect: Callable[[], socket.socket | None],
        *,
        queues: Iterable[str] | None = None,
        escorts: int | None = None,
        echo: bool = True,
        stop_grace: float = STOP_GRACE,
    ) -> None:
        """With `echo`, what runs print also goes to this process's own output."""
        host = re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0], flags=re.ASCII)[:40]
        self.id = f"{host}-{os.getpid()}-{os.urandom(4).hex()}"
        self.db = db
        with db.reading() as sql:  # now, since a step that needs it may come during an outage
            self.database_id = schema.database_id(sql)
        self.echo = echo
        self.stop_grace = stop_grace
        self.draining = False
        self.lock = threading.RLock()
        self.link = Link(connect, self._hello, self._obey)
        self.threads = Threads()
        self.closing = ExitStack()  # unwound once the worker has really left
        self.presence = rendezvous.presence(self.id)
        self.guardian = Guardian(rendezvous.folder.trees_of(self.id))
        self._queues = None if queues is None else list(queues)
        self._escorts = escorts
        self._catalog = Catalog()
        self._code: dict[tuple[str, str], FlowCode] = {}
        self._executions: dict[int, Execution] = {}
        self._active: dict[Execution, None] = {}  # executing, or unwinding
        self._warm = WarmRuns()
        self._quiet = threading.Condition(self.lock)
        self._busy = threading.Event()
        self._left = False

    def start(self, flows: Iterable[FlowCode], catalog: Catalog) -> None:
        self._learn(flows, catalog)
        self.presence.open()
        self.closing.callback(self.presence.close)
        self.closing.callback(self.guardian.close)
        self.closing.enter_context(capture.capturing())
        self.closing.callback(self.threads.close)
        self.closing.callback(self.link.close)
        threading.Thread(target=self._keep_time, name="giveway-clock", daemon=True).start()
        try:
            self.link.open()
        except GivewayError:
            self._let_go()  # no scheduler knows of it, so there is nobody to take leave of
            raise
        except BaseException:
            self.close(0)
            raise

    def offer(self, flows: Iterable[FlowCode], catalog: Catalog) -> None:
        """Serve these flows from now on. Executions keep the code that they began with."""
        self._learn(flows, catalog)
        self.link.ask(reports.Offer(catalog))

    def close(self, grace: float = DRAIN_GRACE) -> bool:
        """Drain: steps get `grace` seconds to finish, then their runs go on elsewhere.

        Answers False if a step is stuck. Its run stays this worker's until the step returns or
        the process ends, since handing it on would run it twice at once.
        """
        try:
            self.draining = True
            with suppress(queue.Empty):
                self.link.ask(reports.Drain(), _LAST_WORDS)
            self._await_quiet(grace)
        finally:
            with self.lock:
                for execution in self._warm:
                    self._forget(execution)
                for execution in self._active:
                    execution.leave(Leaving.HAND_BACK, 0)
            is_quiet = self._await_quiet(self.stop_grace)
            if is_quiet:
                self._leave()
            else:
                threading.Thread(target=self._leave, name="giveway-leave", daemon=True).start()
        return is_quiet

    def scopes(self) -> list[Scope]:
        """Of the flows and steps that are executing."""
        with self.lock:
            return [scope for known in self._active for scope in (known.scope, *list(known.steps))]

    def keep_warm(self, execution: Execution, paused_at_epoch: int) -> None:
        with self.lock:
            if execution.epoch != paused_at_epoch or execution.leaving is not None:
                return
            if self.draining:
                self._forget(execution)
                return
            self._deactivate(execution)
            if (oldest := self._warm.add(execution)) is not None:
                self._forget(oldest)

    def retire(self, execution: Execution) -> None:
        with self.lock:
            if self._executions.get(execution.run_id) is execution:
                del self._executions[execution.run_id]
            self._deactivate(execution)

    def _learn(self, flows: Iterable[FlowCode], catalog: Catalog) -> None:
        # A flow that is no longer offered stays known: an order for it may be on its way.
        self._code |= {(code.spec.project, code.spec.name): code for code in flows}
        self._catalog = catalog

    def _hello(self, unsettled: list[reports.AnyReport]) -> reports.Hello:
        ended = (r for r in unsettled if isinstance(r, reports.Finish | reports.HandBack))
        held = {report.run_id: report.epoch for report in ended}
        held |= {run_id: known.epoch for run_id, known in list(self._executions.items())}
        return reports.Hello(
            self.id, self._catalog, held, self._queues, self._escorts, self.draining
        )

    def _obey(self, order: Downstream) -> None:
        assert isinstance(order, Execute | Look | Halt | Forget)
        answer = None
        with self.lock:
            known = self._executions.get(order.run_id)
            if known is not None and known.over:
                known = None
            if isinstance(order, Execute):
                answer = self._execute(order, known)
            elif known is None:
                return
            elif isinstance(order, Look):
                known.has_news = True
                if not known.pausing:
                    known.ring()
            elif isinstance(order, Halt):
                known.leave(Leaving.HALT, self.stop_grace)
            else:
                self._forget(known)
        if answer is not None:
            self.link.tell(answer)

    def _execute(self, order: Execute, known: Execution | None) -> reports.Finish | None:
        if known is not None:
            if known.pausing and known.leaving is None and order.epoch == known.epoch + 1:
                self._warm.discard(known)
                self._activate(known)
                known.epoch, known.has_news, known.pausing = order.epoch, True, False
                known.ring()
                return None
            self._forget(known)
        execution = Execution(self, order, self._code[order.project, order.flow])
        try:
            self.threads.submit(execution.main)
        except RuntimeError as error:
            cause = f"The worker has no thread for this run ({error}). Give its queue fewer slots."
            return reports.Finish(order.run_id, order.epoch, Status.FAILED, None, cause)
        self._executions[order.run_id] = execution
        self._activate(execution)
        return None

    def _forget(self, execution: Execution) -> None:
        self._warm.discard(execution)
        del self._executions[execution.run_id]
        self._activate(execution)
        execution.leaving = Leaving.FORGET
        execution.leave(Leaving.FORGET, self.stop_grace)

    def _activate(self, execution: Execution) -> None:
        self._active[execution] = None
        if not self._busy.is_set():
            self._busy.set()

    def _deactivate(self, execution: Execution) -> None:
        self._active.pop(execution, None)
        if self.draining and not self._active:
            self._quiet.notify_all()

    def _await_quiet(self, timeout: float | None) -> bool:
        with self._quiet:
            return self._quiet.wait_for(lambda: not self._active, timeout)

    def _leave(self) -> None:
        self._await_quiet(None)
        with suppress(queue.Empty):
            self.link.ask(reports.Gone(), _LAST_WORDS)
        self._let_go()

    def _let_go(self) -> None:
        self._left = True
        self._busy.set()
        self.closing.close()

    def _keep_time(self) -> None:
        idle_ticks = 0
        while not self._left:
            self._busy.wait(WARM_SECONDS / 4 if self._warm.may_cool else None)
            time.sleep(_TICK)
            now = time.monotonic()
            with self.lock:
                for execution in self._warm.cooled(now):
                    self._forget(execution)
                active = list(self._active)
                # It lingers, since waking it would delay the very run that does so.
                idle_ticks = 0 if active else idle_ticks + 1
                if idle_ticks > _LINGER and not self._left:
                    self._busy.clear()
            for execution in active:
                for scope in (execution.scope, *list(execution.steps)):
                    if scope.interrupt_if_late(now):
                        execution.ring()  # an event loop that waits would not notice
                if execution.steps:
                    execution.open_notebook()  # so that a step that takes a while is seen
                execution.send_notes(final=False)

"""A worker in the application's own process: a shared runner that talks to the scheduler itself.

It cannot kill its own process, so it throws an exception into code that outstays its time.
"""

import queue
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any

from giveway.common import forking, reports, wire
from giveway.common.catalog import Catalog
from giveway.common.errors import GivewayError
from giveway.common.wire import EvictRun, Execute, OutcomeReady, Reply, StopExecution
from giveway.coordination.coordinator import Coordinator
from giveway.store.database import Database
from giveway.workers import identity, messages
from giveway.workers.messages import KILL_AFTER, LEAVE_TIMEOUT, STOP_GRACE, End, RunNotice
from giveway.workers.outbox import HELLO, OnReply, Outbox, check_hello
from giveway.workers.processes.watchdog import Watchdog
from giveway.workers.replay.execution import Execution
from giveway.workers.replay.history import StoredHistory
from giveway.workers.runner import warm_runs
from giveway.workers.runner.shared_runner import SharedRunner
from giveway.workers.runtime import capture
from giveway.workers.runtime.code import FlowCode

_CANNOT_KILL = (
    "which cannot be interrupted there. `app.worker()` and plain calls cannot kill it, as "
    "`giveway worker` would, so the run keeps its slot until that code returns"
)


class EmbeddedWorker(SharedRunner):
    interrupts_threads = True

    def __init__(
        self,
        db: Database,
        coordinator: Coordinator,
        flows: Iterable[FlowCode],
        catalog: Catalog,
        *,
        queues: Iterable[str] | None = None,
        only_for_run: int | None = None,
        echo: bool = True,
        stop_grace: float = STOP_GRACE,
    ) -> None:
        setup = identity.new_setup(db, stop_grace, echo)
        super().__init__(self, StoredHistory(db), setup)
        self.id = setup.worker_id
        # It is unwound while the scheduler still knows the worker.
        self.before_leaving = ExitStack()
        self._presence = coordinator.presence(self.id)
        trees = coordinator.folder.trees_of(self.id)
        self.watchdog: Watchdog = Watchdog(trees, self._presence.lease, renews=True)
        self._queues = None if queues is None else list(queues)
        self._only_for_run = only_for_run
        self.add_flows(flows)
        self._catalog = catalog
        self._warm = warm_runs.WarmRuns[Execution](warm_runs.THREADS)
        self._overdue: set[Execution] = set()
        self._idle = threading.Condition(self.lock)
        self._draining = False
        self._hello_replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._outbox, self._sending = Outbox(self._hello_replies.put), threading.Lock()
        self._sock: socket.socket | None = None
        forking.register(self)

    def begin(self, connect: Callable[[], None], disconnect: Callable[[], None]) -> None:
        """Wait until a scheduler knows of the worker. `connect` has a thread call `talk`."""
        self.closing.callback(self._presence.close)
        self.closing.callback(self.watchdog.close)
        self.closing.enter_context(capture.capturing())
        self.closing.callback(disconnect)
        self.open()
        try:
            self._presence.open(self.watchdog.ensure_process)
            connect()
            check_hello(self._hello_replies.get())
        except GivewayError:
            self.closing.close()  # No scheduler knows of the worker, so none must be told.
            raise
        except BaseException:
            self.close(0)
            raise

    def offer(self, flows: Iterable[FlowCode], catalog: Catalog) -> None:
        """Serve these flows from now on. Executions keep the code that they began with."""
        self.add_flows(flows)
        self._catalog = catalog
        self.ask(reports.CatalogChanged(catalog))

    def check(self) -> None:
        """Do nothing: unlike other temporary workers, this one raises its errors in `begin`."""

    def close(self, grace: float = messages.DRAIN_GRACE) -> bool:
        """Drain: steps get `grace` seconds to finish, then their runs go on elsewhere.

        Return False if a step is stuck. Its run stays this worker's until the step returns or
        the process ends, since handing it on would run it twice at once.
        """
        try:
            with self.lock:
                self._draining = True
                for execution in self._active:
                    execution.end(End.MOVE)
            with suppress(queue.Empty):
                self.ask(reports.Drain(), LEAVE_TIMEOUT)
            self._await_idle(grace)
        finally:
            with self.lock:
                for execution in list(self._warm):
                    self.end(execution, End.FORGET)
                for execution in self._active:
                    execution.end(End.HAND_BACK)
            is_idle = self._await_idle(self.stop_grace)
            if is_idle:
                self._leave()
            else:
                threading.Thread(target=self._leave, name="giveway-leave", daemon=True).start()
        return is_idle

    def tell(self, report: reports.AnyReport, on_reply: OnReply | None = None) -> None:
        with self._sending:
            request = self._outbox.request(report)
            frame = wire.frame(request)
            self._outbox.keep(request, on_reply)
            self._send(frame)

    def ask(self, report: reports.AnyReport, timeout: float | None = None) -> Any:
        """Block until the report is on disk. Raise `queue.Empty` at the timeout."""
        box: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self.tell(report, box.put)
        return box.get(timeout=timeout).unwrap()

    def tell_supervisor(self, notice: RunNotice) -> None:
        """Drop the notice, since an embedded worker has no supervisor and keeps its own time."""

    def talk(self, sock: socket.socket) -> None:
        """Greet a scheduler, and handle what it sends until the connection ends."""
        frames = wire.FrameReader[wire.Downstream](wire.Downstream)
        with self._sending:
            self._overdue = set()  # A new scheduler must be told again.
            held = {run_id: known.epoch for run_id, known in list(self._executions.items())}
            hello = reports.Hello(
                self.id, self._catalog, held, self._queues, self._only_for_run, self._draining
            )
            self._sock, requests = sock, self._outbox.first_requests(hello)
            self._send(b"".join(map(wire.frame, requests)))
        with suppress(OSError):
            while chunk := sock.recv(wire.CHUNK):
                for message in frames.feed(chunk):
                    if isinstance(message, Reply):
                        self._outbox.settle(message)
                    elif isinstance(message, Execute | OutcomeReady):
                        self.handle(message)
                    elif not isinstance(message, wire.Unreadable):
                        self._end_as_ordered(message)
        with self._sending:
            self._sock = None

    def cannot_connect(self, error: GivewayError) -> None:
        self._hello_replies.put(wire.refusal(HELLO, error))

    def after_fork(self) -> None:
        if self._sock is not None:
            self._sock.close()

    def activate(self, execution: Execution) -> None:
        self._warm.discard(execution)
        execution.moving |= self._draining
        super().activate(execution)

    def deactivate(self, execution: Execution) -> None:
        super().deactivate(execution)
        if self._draining and not self._active:
            self._idle.notify_all()

    def paused(self, execution: Execution, epoch: int) -> None:
        with self.lock:
            super().paused(execution, epoch)
            if execution not in self._active:
                evicted = execution if self._draining else self._warm.add(execution)
                if evicted is not None:
                    self.end(evicted, End.FORGET)

    def lapses(self) -> int | None:
        return self._presence.lapses()

    def tick(self, now: float) -> None:
        super().tick(now)
        with self.lock:
            for execution in self._warm.expired(now):
                self.end(execution, End.FORGET)
            stuck = {
                execution: scope
                for execution in self._active
                for scope in list(execution.steps) or [execution.scope]
                if scope.late_since is not None and now > scope.late_since + KILL_AFTER / 2
            }
        for execution in self._overdue - stuck.keys():
            self.tell(reports.Overdue(execution.run_id, execution.epoch, None))
        for execution in stuck.keys() - self._overdue:
            step = stuck[execution].step
            what = "is stopping, and is stuck in" if execution.stopped else "is past the timeout of"
            text = f"{what} {'its own code' if step is None else f'step {step}'}, {_CANNOT_KILL}"
            self.tell(reports.Overdue(execution.run_id, execution.epoch, text))
        self._overdue = set(stuck)

    def _send(self, frame: bytes) -> None:
        if self._sock is not None:
            with suppress(OSError):  # The next connection sends it again.
                self._sock.sendall(frame)

    def _end_as_ordered(self, order: StopExecution | EvictRun) -> None:
        with self.lock:
            if (known := self._live(order.run_id)) is None:
                return
            if isinstance(order, EvictRun):
                self.end(known, End.FORGET)
            elif order.force:
                self.end(known, End.FORCE, 0)
            else:
                self.end(known, End.STOP)

    def _await_idle(self, timeout: float | None) -> bool:
        with self._idle:
            return self._idle.wait_for(lambda: not self._active, timeout)

    def _leave(self) -> None:
        self._await_idle(None)
        self.before_leaving.close()
        with suppress(queue.Empty):
            self.ask(reports.Goodbye(), LEAVE_TIMEOUT)
        self.closing.close()

"""A supervisor's worker, which gives the scheduler's orders to runners and passes reports on.

The scheduler's thread calls the methods of `LocalWorker`, so that on its own machine a message
makes one hop. The supervisor's main thread calls `tick`, and keeps time whatever the database does.
"""

import select
import selectors
import socket
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from giveway.common import reports, wire
from giveway.common.errors import GivewayError
from giveway.common.wire import Downstream, Execute, OutcomeReady, Reply, Request
from giveway.coordination.coordinator import Coordinator
from giveway.store.database import Database
from giveway.workers import identity, messages
from giveway.workers.messages import STOP_GRACE, TICK, End
from giveway.workers.outbox import OnReply, PolledOutbox
from giveway.workers.processes.watchdog import Watchdog
from giveway.workers.replay.history import StoredHistory
from giveway.workers.supervisor.assignments import Assignments
from giveway.workers.supervisor.code_versions import CodeVersions
from giveway.workers.supervisor.pool import Limits, Pool
from giveway.workers.supervisor.runner_process import RunnerProcess
from giveway.workers.supervisor.runner_reader import RunnerReader

_ASK_AGAIN = 0.2  # seconds
_ROUNDS = 8  # The runners are read up to this often before the scheduler gets their reports.
_LINGER = 1.0  # Ticks go on for this many seconds, since waking the clock would delay a run.


class SupervisedWorker:
    def __init__(
        self,
        db: Database,
        coordinator: Coordinator,
        wake: Callable[[], None],
        on_hello: OnReply,
        *,
        limits: Limits,
        queues: list[str] | None,
        only_for_run: int | None,
    ) -> None:
        """`wake` has `tick` called at once."""
        setup = identity.new_setup(db, STOP_GRACE, echo=only_for_run is None)
        self.id = setup.worker_id
        self.lock = threading.RLock()
        self.versions = CodeVersions()
        self.presence = coordinator.presence(self.id, is_supervisor=only_for_run is None)
        self.watchdog = Watchdog(coordinator.folder.trees_of(self.id), self.presence.lease)
        self.pool = Pool(setup, limits, self.watchdog, coordinator.folder.path, self._runner_ended)
        self._queues, self._only_for_run = queues, only_for_run
        self._outbox = outbox = PolledOutbox(on_hello)
        self.runs = Assignments(self.pool, self.versions, outbox, wake)
        self._reader = RunnerReader(self.runs, StoredHistory(db), self.lock, setup.echo)
        self.runners_changed, self.closed = threading.Event(), threading.Event()
        self._unconfirmed: dict[int, Execute] = {}
        self._lapses = 0  # The lease had lapsed this often at the last confirmation.
        self._taken_at = self._ticked_at = 0.0
        self.pool.selector.register(outbox, selectors.EVENT_READ)

    # The scheduler's thread calls these.

    def fileno(self) -> int:
        return self.pool.selector.fileno()

    def first_requests(self) -> list[Request]:
        with self.lock:
            self._outbox.unsent = []
            for assignment in self.runs.executing:
                assignment.overdue = None  # A new scheduler must be told again.
            self.runners_changed.set()
            held = {run_id: each.order.epoch for run_id, each in self.runs.by_run.items()}
            held |= {run_id: order.epoch for run_id, order in self._unconfirmed.items()}
            catalog = self.versions.catalog()
            hello = reports.Hello(
                self.id, catalog, held, self._queues, self._only_for_run, self.runs.draining
            )
            return self._outbox.first_requests(hello)

    def take(self) -> list[Request]:
        with self.lock:
            # Runners that come free take the runs that wait, whose ends then share one commit.
            for _ in range(_ROUNDS):
                has_read = self._reader.read(clears_notification=True)
                if not (has_read and self.pool.has_waiting()):
                    break
            self._taken_at = time.monotonic()
            unsent, self._outbox.unsent = self._outbox.unsent, []
            return unsent

    def handle(self, orders: list[Downstream]) -> None:
        with self.lock:
            for order in orders:
                if isinstance(order, Reply):
                    self._outbox.settle(order)
                elif isinstance(order, Execute):
                    self._assign(order)
                else:
                    if order.run_id in self._unconfirmed and not isinstance(order, OutcomeReady):
                        self.runs.hand_back(self._unconfirmed.pop(order.run_id))
                    self.runs.handle(order)
            self._outbox.notify()

    # The supervisor's other threads call these.

    def talk(self, sock: socket.socket) -> None:
        """Do for a scheduler in another process what its thread would do in this one."""
        frames, poll = wire.FrameReader[wire.Downstream](wire.Downstream), select.poll()
        for source in (sock, self):
            poll.register(source, select.POLLIN)
        sock.sendall(b"".join(map(wire.frame, self.first_requests())))
        while True:
            for fd, _ in poll.poll():
                if fd == sock.fileno():
                    if not (chunk := sock.recv(wire.CHUNK)):
                        return
                    orders = frames.feed(chunk)
                    self.handle([it for it in orders if not isinstance(it, wire.Unreadable)])
                elif requests := self.take():
                    sock.sendall(b"".join(map(wire.frame, requests)))

    def tell(self, report: reports.AnyReport, on_reply: OnReply | None = None) -> None:
        with self.lock:
            self._outbox.add(report, on_reply)
            self._outbox.notify()

    def tick(self) -> float:
        """Keep time. Return the seconds until that is next needed."""
        with self.lock:
            runs, now = self.runs, time.monotonic()
            if now - self._taken_at > TICK:
                # The scheduler is away, or waits for its disk.
                self._reader.read(clears_notification=False)
            if runs.active_at > self._ticked_at:
                self.runners_changed.set()
            self._ticked_at = now
            runs.keep_time(now)
            self._reader.send_logs(now)
            may_start = not runs.draining and self.presence.lapses() is not None
            due = self.pool.adjust(now, self.versions.newest if may_start else None)
            if runs.executing or now - runs.active_at < _LINGER:
                due = min(due, now + TICK)
            elif runs.by_run or not may_start:
                due = min(due, now + _LINGER)
            self._outbox.notify()
            runs.next_tick = due
            return max(due - time.monotonic(), 0)

    def drain(self) -> None:
        """Take no more runs, and hand each one back once its step in flight has ended."""
        with self.lock:
            self.runs.draining = True
            self.tell(reports.Drain())
            self.runs.reroute()

    def end_all(self) -> None:
        """Interrupt all runs and hand them back, since the grace period is over."""
        with self.lock:
            for assignment in list(self.runs.by_run.values()):
                self.runs.end(assignment, End.HAND_BACK)

    def kill_busy_runners(self) -> None:
        with self.lock:
            for runner in list(self.pool.runners):
                if self.pool.is_busy(runner):
                    self.pool.kill(runner)

    def call_subscriber(self, name: str, event: messages.EventRow | None) -> str | None:
        """Have a runner call a subscriber, wait for it, and return its error if any."""
        box: SimpleQueue[str | None] = SimpleQueue()
        with self.lock:
            _, template = self.versions.subscribers.get(name, (None, None))
            if template is None or not (runner := self.pool.least_busy(template, name)):
                raise GivewayError("It has no runner for now.")
            runner.on_delivered = box.put
            runner.send(messages.Deliver(name, event))
        return box.get()

    def close(self) -> None:
        self.closed.set()
        self.runners_changed.set()
        self._reader.close()
        self.pool.selector.close()
        self._outbox.close()

    def _runner_ended(self, runner: RunnerProcess, how: str) -> None:
        with self.lock:
            self._reader.runner_ended(runner, how, has_lapsed=self._has_lapsed())
            self._outbox.notify()
        self.runs.wake()

    def _has_lapsed(self) -> bool:
        return self.presence.lapses() != self._lapses

    def _assign(self, order: Execute) -> None:
        if self._has_lapsed():
            # The order may have waited in a socket while its run was given to another worker.
            self._unconfirmed[order.run_id] = order
            self._confirm(order)
        else:
            self._unconfirmed.pop(order.run_id, None)
            self.runs.assign(order)

    def _confirm(self, order: Execute) -> None:
        """Assign the run once the scheduler has confirmed it, under a lease that holds."""
        lapses = self.presence.lapses()

        def on_reply(reply: Reply) -> None:
            if self._unconfirmed.get(order.run_id) is not order:
                return
            if not reply.value:
                del self._unconfirmed[order.run_id]
            elif lapses is None:
                timer = threading.Timer(_ASK_AGAIN, self._confirm, [order])
                timer.daemon = True
                timer.start()
            else:
                self._lapses = lapses
                self._assign(order)

        self.tell(reports.ConfirmOwnership(order.run_id, order.epoch), on_reply)

"""A supervisor's worker: gives the scheduler's orders to runners, and passes their reports on.

The scheduler's thread calls `greet`, `take` and `hear`, so that on its own machine a message makes
one hop. The supervisor's main thread calls `tick`, and so keeps time whatever the database does.
"""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from giveway.common import reports, secrets, wire
from giveway.common.errors import GivewayError, InvalidInput
from giveway.common.wire import Downstream, Execute, Forget, Halt, Look, Reply, Request
from giveway.store.database import Database
from giveway.store.rendezvous import Rendezvous
from giveway.workers import deadlines, identity, messages, warm_runs
from giveway.workers.assignment import Assignment
from giveway.workers.code_versions import CodeVersions
from giveway.workers.console import Console
from giveway.workers.guardian import Guardian
from giveway.workers.history import StoredHistory
from giveway.workers.messages import STOP_GRACE, End, Leave, Setup
from giveway.workers.outbox import HELLO, OnReply, Outbox
from giveway.workers.pool import Limits, Pool
from giveway.workers.runner_process import Kind, RunnerProcess
from giveway.workers.threads import Threads

log = logging.getLogger("giveway")

TICK = 0.05  # seconds between looks at deadlines and logs, while anything executes
_LINGER = 1.0  # seconds for which ticks go on, since waking the clock would delay a run
_LAST_READS = 64  # of a dead runner's socket and pipes


class SupervisedWorker:
    def __init__(
        self,
        db: Database,
        rendezvous: Rendezvous,
        wake: Callable[[], None],
        *,
        limits: Limits,
        queues: list[str] | None,
        escorts: int | None,
        echo: bool,
    ) -> None:
        """`wake` has `tick` called at once."""
        self.id = identity.new_worker_id()
        self.lock = threading.RLock()
        self.versions = CodeVersions()
        self.presence = rendezvous.presence(self.id)
        self.guardian = Guardian(rendezvous.folder.trees_of(self.id), self.presence.lease)
        setup = Setup(self.id, identity.describe(db), "", False, echo, STOP_GRACE)
        self.pool = Pool(setup, limits, self.guardian, rendezvous.folder.path, self._runner_ended)
        self.on_hello: Callable[[Reply], None] = lambda _: None
        self.active_at = 0.0  # when a run or a runner last came or went
        self.draining = False
        self._wake, self._echo = wake, echo
        self._queues, self._escorts = queues, escorts
        self._history, self._readers = StoredHistory(db), Threads()
        self._console = Console()
        self._outbox = Outbox()
        self._unsent: list[Request] = []
        self._assignments: dict[int, Assignment] = {}  # by run; those being forgotten are not
        self._executing: set[Assignment] = set()  # or unwinding
        self._unconfirmed: dict[int, Execute] = {}
        self._lapses = 0  # of the lease, as of the last word from the scheduler
        self._warm = {
            Kind.PROCESS: warm_runs.WarmRuns[Assignment](warm_runs.PROCESSES),
            Kind.SHARED: warm_runs.WarmRuns[Assignment](warm_runs.THREADS),
        }
        self._next_tick = 0.0
        self._taken_at = 0.0
        self._alarm, self._alarm_writer = socket.socketpair()
        self._alarm.setblocking(False)
        self._alarm_writer.setblocking(False)
        self.pool.selector.register(self._alarm, selectors.EVENT_READ)

    # For the scheduler's thread. See `LocalWorker`.

    def fileno(self) -> int:
        return self.pool.selector.fileno()

    def greet(self) -> list[Request]:
        with self.lock:
            self._unsent = []
            for assignment in self._executing:
                assignment.overdue = None  # a new scheduler must be told again
            held = {run_id: each.key[1] for run_id, each in self._assignments.items()}
            held |= {run_id: order.epoch for run_id, order in self._unconfirmed.items()}
            catalog = self.versions.catalog()
            hello = reports.Hello(
                self.id, catalog, held, self._queues, self._escorts, self.draining
            )
            return self._outbox.greeting(hello)

    def take(self) -> list[Request]:
        with self.lock:
            self._read_runners(is_taking=True)
            self._taken_at = time.monotonic()
            unsent, self._unsent = self._unsent, []
            return unsent

    def hear(self, orders: list[Downstream]) -> None:
        with self.lock:
            for order in orders:
                if type(order) is Reply:
                    self._outbox.settle(order)
                    if order.seq == HELLO:
                        self.on_hello(order)
                elif type(order) is Execute:
                    self._execute(order)
                else:
                    self._obey(order)  # type: ignore[arg-type]
            if self._unsent:
                self.alert()

    # For the supervisor's main thread.

    def tell(self, report: reports.AnyReport, on_reply: OnReply | None = None) -> None:
        with self.lock:
            self._report(report, on_reply)
            self.alert()

    def alert(self) -> None:
        """Have the scheduler's thread call `take`."""
        with suppress(OSError):
            self._alarm_writer.send(b"!")

    def tick(self) -> float:
        """Keep time. Answers the seconds until that is next needed."""
        with self.lock:
            now = time.monotonic()
            if now - self._taken_at > TICK:
                self._read_runners(is_taking=False)  # the scheduler is away, or waits for its disk
            for warm in self._warm.values():
                for assignment in warm.expired(now):
                    self._end(assignment, End.FORGET)
            late = [each for each in self._executing if each.due_at <= now]
            deadlines.enforce(late, now, self.pool, self._explain, self._end)
            for runner in self.pool.runners:
                for assignment in (
                    runner.assignments.values() if runner.kind is Kind.PROCESS else ()
                ):
                    if not assignment.is_paused and now - assignment.since > TICK / 2:
                        self._send_log(assignment, is_tick=True)
            may_start = not self.draining and self.presence.lapses() is not None
            due = self.pool.adjust(now, self.versions.newest if may_start else None)
            if self._executing or now - self.active_at < _LINGER:
                due = min(due, now + TICK)
            elif any(self._warm.values()) or not may_start:
                due = min(due, now + _LINGER)
            if self._unsent:
                self.alert()
            self._next_tick = due
            return max(due - time.monotonic(), 0)

    def reroute(self) -> None:
        """The code has changed: runs go on under the code that they now belong to."""
        with self.lock:
            for assignment in list(self._assignments.values()):
                order = assignment.order
                template = self.versions.template_for(order.project, order.flow, order.version)
                if self.draining or template is not assignment.template:
                    self._end(assignment, End.FORGET if assignment.is_paused else End.MOVE)

    def end_all(self) -> None:
        """The grace period is over."""
        with self.lock:
            for assignment in list(self._assignments.values()):
                self._end(assignment, End.HAND_BACK, 0)

    def kill_busy_runners(self) -> None:
        with self.lock:
            for runner in list(self.pool.runners):
                if runner.assignments or runner.on_heard:
                    self.pool.kill(runner)

    @property
    def is_idle(self) -> bool:
        return not (self._assignments or self._executing)

    def call_subscriber(self, name: str, event: messages.EventRow | None) -> str | None:
        """Have a runner call it. Answers its error, if any. It is for a thread that may block."""
        box: SimpleQueue[str | None] = SimpleQueue()
        with self.lock:
            _, template = self.versions.subscribers.get(name, (None, None))
            if template is None or not (runner := self.pool.for_subscriber(name, template)):
                raise GivewayError("It has no runner for now.")
            runner.on_heard = box.put
            runner.send(messages.Deliver(name, event))
        return box.get()

    def close(self) -> None:
        self._readers.close()
        self._console.close()
        for thing in (self.pool.selector, self._alarm, self._alarm_writer):
            thing.close()

    def _report(self, report: reports.AnyReport, on_reply: OnReply | None = None) -> None:
        request = self._outbox.request(report)
        self._outbox.keep(request, on_reply)
        self._unsent.append(request)

    def _execute(self, order: Execute) -> None:
        self._unconfirmed.pop(order.run_id, None)
        if self.presence.lapses() != self._lapses:
            # The order may have waited in a socket while the run was given to another worker.
            self._unconfirmed[order.run_id] = order
            self._confirm(order)
        else:
            self._assign(order)

    def _confirm(self, order: Execute) -> None:
        lapses = self.presence.lapses()

        def on_reply(reply: Reply) -> None:
            if self._unconfirmed.get(order.run_id) is not order:
                return
            if not reply.value:
                del self._unconfirmed[order.run_id]
            elif lapses is None:
                timer = threading.Timer(TICK * 4, self._confirm_again, [order])
                timer.daemon = True
                timer.start()
            else:
                self._lapses = lapses
                self._execute(order)

        self._report(reports.Confirm(order.run_id, order.epoch), on_reply)

    def _confirm_again(self, order: Execute) -> None:
        with self.lock:
            self._confirm(order)
            self.alert()

    def _assign(self, order: Execute) -> None:
        known = self._assignments.get(order.run_id)
        template = self.versions.template_for(order.project, order.flow, order.version)
        if known is not None and known.can_resume(order, template):
            assert known.runner is not None
            self._warm[known.runner.kind].discard(known)
            known.resume(order)
            self._activate(known)
            return
        if known is not None:
            self._end(known, End.FORGET)
        if template is None or (self.draining and not order.stopping):
            self._hand_back(order)
            return
        assignment = self._assignments[order.run_id] = Assignment(order, template)
        self.pool.place(assignment)
        self._activate(assignment)

    def _activate(self, assignment: Assignment) -> None:
        self._executing.add(assignment)
        self.active_at = now = time.monotonic()
        if self._next_tick > now + (2 * TICK if assignment.runner else TICK / 5):
            self._next_tick = now
            self._wake()

    def _hand_back(self, order: Execute) -> None:
        """Give back a run that has not begun here."""
        unwinds = order.unwinds if order.stopping else None
        self._report(reports.HandBack(order.run_id, order.epoch, unwinds=unwinds))

    def _obey(self, order: Look | Halt | Forget) -> None:
        if type(order) is not Look and (stale := self._unconfirmed.pop(order.run_id, None)):
            self._hand_back(stale)
        known = self._assignments.get(order.run_id)
        if isinstance(order, Forget):
            self.pool.forget_run(order.run_id)
        if known is None:
            return
        if isinstance(order, Forget):
            self._end(known, End.FORGET)
        elif isinstance(order, Halt):
            self._end(known, *((End.FORCE, 0) if order.force else (End.STOP, STOP_GRACE)))
        elif known.runner is not None:
            known.runner.send(order)

    def _end(self, assignment: Assignment, how: End, grace: float = STOP_GRACE) -> None:
        runner = assignment.runner
        if not assignment.end(how, grace):
            return
        if runner is None:
            self.pool.withdraw(assignment)
            self._remove(assignment)
            if how is not End.FORGET:
                self._hand_back(assignment.order)
            return
        if how is End.FORGET:
            del self._assignments[assignment.key[0]]
        if how is not End.MOVE:
            self._warm[runner.kind].discard(assignment)
            self._activate(assignment)
        runner.send(Leave(*assignment.key, how, assignment.interrupt_at))

    def _remove(self, assignment: Assignment) -> None:
        self._executing.discard(assignment)
        if self._assignments.get(assignment.key[0]) is assignment:
            del self._assignments[assignment.key[0]]
        if assignment.runner is not None:
            self._warm[assignment.runner.kind].discard(assignment)
        if self.draining and self.is_idle:
            self._wake()

    def _explain(self, assignment: Assignment, text: str | None) -> None:
        if text != assignment.overdue:
            assignment.overdue = text
            self._report(reports.Overdue(*assignment.key, text))

    def _read_runners(self, *, is_taking: bool) -> None:
        for key, events in self.pool.selector.select(0):
            runner: RunnerProcess | None = key.data
            if runner is None:
                if is_taking:
                    self._alarm.recv(wire.CHUNK)
                continue
            if events & selectors.EVENT_WRITE:
                runner.flush(is_watched=True)
            # Its messages come first. It sends none while earlier output is still unread.
            self._read_messages(runner)
            if key.fd != runner.fileno():
                while self._read_messages(runner):
                    pass
                self._read_output(runner, key.fd)

    def _read_messages(self, runner: RunnerProcess) -> bool:
        requests = runner.receive()
        for request in requests or ():
            if isinstance(request, wire.Unreadable):
                self._refuse(runner, request)
            elif isinstance(body := request.body, reports.RunReport):
                if (assignment := runner.assignments.get((body.run_id, body.epoch))) is not None:
                    self._take_report(runner, assignment, request.seq, body)
                else:
                    self._pass_on(runner, request.seq, body)
            else:
                self._take_message(runner, request.seq, body)
        if requests is None and runner.hung_up.is_set():
            self.pool.kill(runner)
        return requests is not None

    def _read_output(self, runner: RunnerProcess, fd: int | None) -> bool:
        pieces = list(runner.output(fd))
        assignment = next(iter(runner.assignments.values()), None)
        for source, text in pieces:
            if assignment is not None:
                assignment.open_log().write(assignment.step_in_flight(), source, text)
            if self._echo or assignment is None:
                self._console.write(source, text)
        return bool(pieces)

    def _take_report(
        self, runner: RunnerProcess, assignment: Assignment, seq: int, report: reports.RunReport
    ) -> None:
        if type(report) is reports.Notes and runner.kind is Kind.PROCESS:
            assignment.open_log().extend(report.lines)
            return
        if assignment.log is not None:
            self._send_log(assignment, is_tick=False)
        if isinstance(report, reports.Finish | reports.HandBack | messages.Released):
            self._take_last_report(runner, assignment, report)
        elif type(report) is messages.StepTerms:
            assignment.set_step(report.name, report)
        elif type(report) is messages.StepOver:
            self._step_ended(assignment, report.name)
        elif assignment.take_note_of(report):
            self._report(report, partial(self._answer_pause, assignment, report.epoch, seq))  # type: ignore[arg-type]
        else:
            if type(report) is reports.Record and assignment.steps:
                self._step_ended(assignment, report.outcome.name)
            self._pass_on(runner, seq, report)

    def _pass_on(self, runner: RunnerProcess, seq: int, report: Any) -> None:
        if not isinstance(report, messages.StepTerms | messages.StepOver | messages.Released):
            self._report(report, partial(_answer, runner, seq) if seq else None)

    def _step_ended(self, assignment: Assignment, name: str) -> None:
        assignment.set_step(name, None)
        if assignment.overdue is not None and assignment.due_at > time.monotonic():
            self._explain(assignment, None)

    def _take_last_report(
        self, runner: RunnerProcess, assignment: Assignment, report: reports.RunReport
    ) -> None:
        if type(report) is reports.Finish:
            self.pool.forget_run(report.run_id)
        if runner.is_interrupted and type(report) is not messages.Released:
            assignment.last_report = report  # the run keeps its slot until the tree is dead
            self.pool.dismiss(runner)
            return
        self._pass_on(runner, 0, report)
        self._remove(assignment)
        del runner.assignments[assignment.key]
        if not runner.assignments:
            self.pool.free(runner)

    def _answer_pause(self, assignment: Assignment, epoch: int, seq: int, reply: Reply) -> None:
        runner = assignment.runner
        assert runner is not None
        _answer(runner, seq, reply)
        if runner.assignments.get((assignment.key[0], epoch)) is not assignment:
            return  # it has been resumed already, or its runner has ended
        assignment.pausing = assignment.is_paused = bool(reply.value)
        if not assignment.is_paused or assignment.leaving is End.FORGET:
            return
        if assignment.leaving is not None or assignment.moving:
            self._end(assignment, End.FORGET)
            return
        self._executing.discard(assignment)
        if (oldest := self._warm[runner.kind].add(assignment)) is not None:
            self._end(oldest, End.FORGET)

    def _take_message(self, runner: RunnerProcess, seq: int, message: Any) -> None:
        if type(message) is messages.Read:
            self._readers.submit(partial(self._read_history, runner, seq, message))
        elif type(message) is messages.Ready:
            self._take_ready(runner, message)
        elif type(message) is messages.Secret:
            secrets.guard(message.name, message.value)
        elif type(message) is messages.Interrupted:
            runner.is_interrupted = True
        elif type(message) is messages.Pong:
            runner.pinged_at = None
        elif type(message) is messages.Heard and runner.on_heard is not None:
            on_heard, runner.on_heard = runner.on_heard, None
            self.pool.free(runner)
            on_heard(message.error)
            self._wake()

    def _take_ready(self, runner: RunnerProcess, ready: messages.Ready) -> None:
        if ready.error is None and not runner.is_ending:
            self.active_at = time.monotonic()
            self.pool.ready(runner, ready.pid)
        elif ready.error is not None and not runner.template.must_fork:
            runner.template.must_fork = True
            log.warning(
                "The flows cannot be imported a second time (%s), so runners are forked although "
                "the import leaves %s. Make that in the step that needs it.",
                ready.error,
                runner.template.loaded.unforkable,
            )

    def _read_history(self, runner: RunnerProcess, seq: int, read: messages.Read) -> None:
        try:
            reply = Reply(seq, getattr(self._history, read.method)(*read.arguments))
        except GivewayError as error:
            reply = wire.refusal(seq, error)
        except Exception as error:
            reply = wire.refusal(seq, GivewayError(f"A fault in giveway: {error!r}"))
        with self.lock:
            runner.send(reply)

    def _refuse(self, runner: RunnerProcess, request: wire.Unreadable) -> None:
        error = InvalidInput(f"An argument or option has the wrong type: {request.cause}.")
        if request.seq:
            runner.send(wire.refusal(request.seq, error))
        else:
            log.error("A runner's message cannot be read: %s", request.cause)
            self.pool.kill(runner)
            runner.was_killed = False  # it counts as a crash, so that it cannot go on for ever

    def _send_log(self, assignment: Assignment, *, is_tick: bool) -> None:
        if is_tick:
            assert assignment.runner is not None
            step, progress = assignment.step_in_flight(), assignment.runner.progress.progress()
            if assignment.log is None and step is None and progress is None:
                return
            assignment.open_log().step = step
        if (buffer := assignment.log) is not None:
            if assignment.runner is not None and assignment.runner.kind is Kind.PROCESS:
                buffer.progress = assignment.runner.progress.progress() or buffer.progress
            lines, activity = buffer.take(final=not is_tick)
            if lines or activity:
                self._report(reports.Notes(*assignment.key, lines, activity))

    def _runner_ended(self, runner: RunnerProcess, fate: str) -> None:
        """Its tree is dead. This is called on the thread that has seen to that."""
        with self.lock:
            for _ in range(_LAST_READS):
                if not (self._read_messages(runner) or self._read_output(runner, None)):
                    break
            is_meant = runner.was_killed or self.presence.lapses() != self._lapses
            lost = [each for each in runner.assignments.values() if each.leaving is not End.FORGET]
            for assignment in runner.assignments.values():
                self._send_log(assignment, is_tick=False)
                self._remove(assignment)
            for assignment in lost:
                for report in assignment.reports_after_its_process(None if is_meant else fate):
                    self._report(report)  # type: ignore[arg-type]
            if crashed := [
                e.key[0] for e in lost if not (is_meant or e.last_report or e.is_paused)
            ]:
                log.warning("The runner of %s ended with %s.", _named(crashed), fate)
                if runner.kind is Kind.SHARED:
                    self.pool.separate(crashed)
            runner.assignments.clear()
            if runner.on_heard is not None:
                runner.on_heard(f"Its process ended with {fate}.")
            self.pool.remove(runner)
            self.active_at = time.monotonic()
            self.alert()
        self._wake()


def _answer(runner: RunnerProcess, seq: int, reply: Reply) -> None:
    runner.send(Reply(seq, reply.value, reply.error))


def _named(run_ids: list[int]) -> str:
    return f"run {run_ids[0]}" if len(run_ids) == 1 else f"{len(run_ids):,} runs"

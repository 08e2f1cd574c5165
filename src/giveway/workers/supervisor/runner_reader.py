"""Handling what a supervisor's runners send: reports, requests, output, and their own end."""

import logging
import os
import selectors
import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from queue import Full, Queue

from giveway.common import reports, secrets, wire
from giveway.common.errors import GivewayError, InvalidInput
from giveway.common.wire import Reply
from giveway.workers import messages
from giveway.workers.messages import TICK, End, RunnerNotice, RunNotice, ToScheduler
from giveway.workers.replay.history import History
from giveway.workers.supervisor.assignment import Assignment
from giveway.workers.supervisor.assignments import Assignments
from giveway.workers.supervisor.runner_process import Kind, RunnerProcess
from giveway.workers.thread_pool import ThreadPool

log = logging.getLogger("giveway")

_LAST_READS = 64  # A dead runner's socket and pipes are read at most this often.
_DESCRIPTORS = {"stdout": 1, "stderr": 2}
_BACKLOG = 1000  # Further pieces, of up to 64 kB each, are only in their run's log.
_CLOSE_TIMEOUT = 1.0  # seconds

_LastReport = reports.Finish | reports.RunInterrupted | messages.Released


class RunnerReader:
    """The reader of all runners. Callers hold the supervisor's lock."""

    def __init__(
        self, runs: Assignments, history: History, lock: threading.RLock, echo: bool
    ) -> None:
        self._runs, self._pool, self._outbox = runs, runs.pool, runs.outbox
        self._history, self._lock, self._echo = history, lock, echo
        self._readers, self._console = ThreadPool(), _Console()

    def read(self, *, clears_notification: bool) -> bool:
        """Handle what the runners have sent. Return whether there was anything."""
        for key, events in (ready := self._pool.selector.select(0)):
            runner: RunnerProcess | None = key.data
            if runner is None:
                if clears_notification:
                    self._outbox.clear_notification()
                continue
            if events & selectors.EVENT_WRITE:
                runner.flush()
            # Its messages come first. It sends none while earlier output is still unread.
            self._read_messages(runner)
            if key.fd != runner.fileno():
                while self._read_messages(runner):
                    pass
                self._read_output(runner, key.fd)
        return bool(ready)

    def send_logs(self, now: float) -> None:
        """Pass on the lines, the step and the progress of lone runs that take a while."""
        for runner, held in self._pool.runners.items():
            for assignment in held.values() if runner.kind is Kind.PROCESS else ():
                if not assignment.is_paused and now - assignment.since > TICK / 2:
                    steps = runner.progress.steps()
                    if assignment.log or steps or runner.progress.progress():
                        assignment.open_log().steps = steps
                        self._send_log(runner, assignment, final=False)

    def runner_ended(self, runner: RunnerProcess, how: str, *, has_lapsed: bool) -> None:
        """Report the runs of a runner whose tree is dead."""
        for _ in range(_LAST_READS):
            if not (self._read_messages(runner) or self._read_output(runner, None)):
                break
        is_meant = runner.was_killed or has_lapsed
        held = self._pool.runners[runner].values()
        lost = [each for each in held if each.leaving is not End.FORGET]
        for assignment in held:
            self._send_log(runner, assignment, final=True)
            self._runs.remove(assignment)
        for assignment in lost:
            for report in assignment.reports_after_exit(None if is_meant else how):
                self._outbox.add(report)
        crashed = [it.order.run_id for it in lost if not (it.last_report or it.is_paused)]
        if crashed and not is_meant:
            log.warning("The runner of %s ended with %s.", _named(crashed), how)
            if runner.kind is Kind.SHARED:
                self._pool.separate(crashed)
        if runner.on_delivered is not None:
            runner.on_delivered(f"Its process ended with {how}.")
        self._pool.remove(runner)
        self._runs.active_at = time.monotonic()

    def close(self) -> None:
        self._readers.close()
        self._console.close()

    def _read_messages(self, runner: RunnerProcess) -> bool:
        requests, held = runner.receive(), self._pool.runners[runner]
        for request in requests or ():
            if isinstance(request, wire.Unreadable):
                self._refuse(runner, request)
            elif not isinstance(body := request.body, reports.RunReport):
                self._on_notice(runner, request.seq, body)
            elif (assignment := held.get((body.run_id, body.epoch))) is not None:
                self._on_report(runner, assignment, request.seq, body)
            elif not isinstance(body, RunNotice):
                self._pass_on(runner, request.seq, body)
        if requests is None and runner.hung_up.is_set():
            self._pool.kill(runner)
        return requests is not None

    def _read_output(self, runner: RunnerProcess, fd: int | None) -> bool:
        pieces = list(runner.output(fd))
        assignment = next(iter(self._pool.runners[runner].values()), None)
        for source, text in pieces:
            if assignment is not None:
                assignment.open_log().write(assignment.step_in_flight(), source, text)
            if self._echo or assignment is None:
                self._console.write(source, text)
        return bool(pieces)

    def _on_report(
        self,
        runner: RunnerProcess,
        assignment: Assignment,
        seq: int,
        report: ToScheduler | RunNotice,
    ) -> None:
        if type(report) is reports.LogBatch and runner.kind is Kind.PROCESS:
            assignment.open_log().extend(report.lines)
            return
        if isinstance(report, messages.Printed):
            assignment.open_log().write(report.step, report.source, report.text)
            return
        self._send_log(runner, assignment, final=True)
        if isinstance(report, _LastReport):
            self._on_last_report(runner, assignment, report)
        elif isinstance(report, messages.StepBegun):
            assignment.set_step(report.name, report)
        elif isinstance(report, messages.StepAbandoned):
            self._step_ended(assignment, report.name)
        elif assignment.observe(report):
            on_reply = partial(self._on_pause_reply, runner, assignment, assignment.key, seq)
            self._outbox.add(report, on_reply)
        else:
            if type(report) is reports.RecordOutcome and assignment.steps:
                self._step_ended(assignment, report.outcome.name)
            self._pass_on(runner, seq, report)

    def _pass_on(self, runner: RunnerProcess, seq: int, report: ToScheduler) -> None:
        self._outbox.add(report, partial(_forward_reply, runner, seq) if seq else None)

    def _step_ended(self, assignment: Assignment, name: str) -> None:
        assignment.set_step(name, None)
        if assignment.overdue is not None and assignment.due_at > time.monotonic():
            self._runs.explain(assignment, None)

    def _on_last_report(
        self, runner: RunnerProcess, assignment: Assignment, report: _LastReport
    ) -> None:
        if type(report) is reports.Finish:
            self._pool.forget_run(report.run_id)
        if not isinstance(report, messages.Released):
            if runner.is_interrupted:
                assignment.last_report = report  # The run keeps its slot until the tree is dead.
                self._pool.dismiss(runner)
                return
            self._outbox.add(report)
        self._runs.remove(assignment)
        del self._pool.runners[runner][assignment.key]
        if not self._pool.runners[runner]:
            self._pool.free(runner)

    def _on_pause_reply(
        self, runner: RunnerProcess, run: Assignment, key: tuple[int, int], seq: int, reply: Reply
    ) -> None:
        _forward_reply(runner, seq, reply)
        # The run may have been resumed already, or its runner may have ended.
        if self._pool.runners.get(runner, {}).get(key) is run:
            run.pausing = run.is_paused = bool(reply.value)
            if run.is_paused:
                self._runs.pause(run)

    def _on_notice(self, runner: RunnerProcess, seq: int, message: RunnerNotice) -> None:
        if type(message) is messages.Read:
            self._readers.submit(partial(self._read_history, runner, seq, message))
        elif type(message) is messages.Ready:
            self._on_ready(runner, message)
        elif type(message) is messages.Secret:
            secrets.add(message.name, message.value)
        elif type(message) is messages.Interrupted:
            runner.is_interrupted = True
        elif type(message) is messages.ThreadsLeft:
            runner.has_threads_left = True
        elif type(message) is messages.Ping:
            runner.pinged_at = None
        elif type(message) is messages.DeliveryResult and runner.on_delivered is not None:
            on_delivered, runner.on_delivered = runner.on_delivered, None
            self._pool.free(runner)
            on_delivered(message.error)
            self._runs.wake()

    def _on_ready(self, runner: RunnerProcess, ready: messages.Ready) -> None:
        if ready.error is None and not runner.is_ending:
            self._runs.active_at = time.monotonic()
            self._pool.ready(runner, ready.pid)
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
        with self._lock:
            runner.send(reply)

    def _refuse(self, runner: RunnerProcess, request: wire.Unreadable) -> None:
        error = InvalidInput(f"An argument or option has the wrong type: {request.cause}.")
        if request.seq:
            runner.send(wire.refusal(request.seq, error))
        else:
            log.error("A runner's message cannot be read: %s", request.cause)
            self._pool.kill(runner)
            runner.was_killed = False  # It counts as a crash, so that it cannot go on for ever.

    def _send_log(self, runner: RunnerProcess, assignment: Assignment, *, final: bool) -> None:
        if (buffer := assignment.log) is not None:
            if runner.kind is Kind.PROCESS:
                buffer.progress = runner.progress.progress() or buffer.progress
            lines, activity = buffer.take(final=final)
            if lines or activity:
                self._outbox.add(reports.LogBatch(*assignment.key, lines, activity))


class _Console:
    """Shows runners' output on our own, without ever waiting for whoever reads that."""

    def __init__(self) -> None:
        self._pieces: Queue[tuple[str, str] | None] = Queue(_BACKLOG)
        self._thread = threading.Thread(target=self._copy, name="giveway-console", daemon=True)
        self._thread.start()

    def write(self, source: str, text: str) -> None:
        with suppress(Full):
            self._pieces.put_nowait((source, text))

    def close(self) -> None:
        with suppress(Full):
            self._pieces.put(None, timeout=_CLOSE_TIMEOUT)
        self._thread.join(_CLOSE_TIMEOUT)

    def _copy(self) -> None:
        maskers: dict[str, secrets.Masker] = defaultdict(secrets.Masker)
        while (piece := self._pieces.get()) is not None:
            source, text = piece
            data = maskers[source].feed(text).encode()
            with suppress(OSError):
                while data:
                    data = data[os.write(_DESCRIPTORS[source], data) :]


def _forward_reply(runner: RunnerProcess, seq: int, reply: Reply) -> None:
    runner.send(Reply(seq, reply.value, reply.error))


def _named(run_ids: list[int]) -> str:
    return f"run {run_ids[0]}" if len(run_ids) == 1 else f"{len(run_ids):,} runs"

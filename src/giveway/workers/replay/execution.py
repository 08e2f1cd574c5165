"""The state of one run in a runner, from its assignment until it ends or is unwound."""

import sys
import threading
import time
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from giveway.common import reports
from giveway.common.errors import GivewayError, ReplayMismatch
from giveway.common.outcomes import Outcome
from giveway.common.waits import WaitSpec
from giveway.common.wire import Execute
from giveway.workers.messages import URGENCY, End, Printed, ToScheduler
from giveway.workers.replay import cleanup_blocks
from giveway.workers.replay.host import FlowHost
from giveway.workers.replay.stored_outcomes import StoredOutcomes
from giveway.workers.replay.stored_waits import Shifted, Signature
from giveway.workers.runtime import interrupts
from giveway.workers.runtime.code import FlowCode, StepCode
from giveway.workers.runtime.log_buffer import LogBuffer
from giveway.workers.runtime.scope import ExecutionContext, Scope, Unwind

_SHIFTED = "is not where it was among the flow's waits"


class AsyncFlow(Protocol):
    """The tasks of an `async def` flow, which the execution cannot see on its own stack."""

    def wake(self) -> None: ...

    def is_in_cleanup_task(self) -> bool: ...

    def has_handlers(self) -> bool: ...


class FinalSteps(NamedTuple):
    """A YAML flow's `finally`. It gets the attempt's report, and returns its steps' errors."""

    run: Callable[[reports.Finish], Awaitable[list[Exception]]]
    is_async: bool


class Execution(ExecutionContext):
    """A run in a runner. Threads other than its own only end it, wake it and write its log."""

    runner: FlowHost
    code: FlowCode
    final_steps: FinalSteps | None = None
    setups: dict[str, StepCode] | None = None  # A YAML flow lists those that it calls, by label.

    def __init__(
        self,
        runner: FlowHost,
        order: Execute,
        code: FlowCode,
        on_pause: Callable[["Execution", int], None],
    ) -> None:
        """`on_pause` gets the epoch at which the run was paused. It may have resumed since."""
        super().__init__(runner, order, runner.secrets)
        self.code, self.epoch, self._on_pause = code, order.epoch, on_pause
        self.outcomes = StoredOutcomes(runner.history, order.run_id)
        self.scope = Scope(self, None, order.attempt)
        self.steps: dict[Scope, None] = {}  # These are in flight.
        self.thread = 0
        self.branches: AsyncFlow | None = None
        self.log: LogBuffer | None = None
        self.moving = False  # It begins no further step here, except to clean up.
        self.must_move = False  # It begins none at all, as an interrupted step may have left work.
        self.may_clean_up = False  # It is stopped, and the scheduler has allowed its cleanup.
        self.in_declared_cleanup = False
        self.cleanups: list[tuple[Outcome, StepCode]] = []  # Each is a setup and its cleanup.
        self.cleanup_error: BaseException | None = None
        self.fatal_error: GivewayError | None = None  # It fails the run, whatever the flow catches.
        self.pausing = False  # It has asked to pause, and has not been refused or resumed.
        self.has_new_outcomes = False
        self._lapses = 0  # The lease had lapsed this often when the run was last confirmed.
        self.open_waits: dict[str, WaitSpec] = {}
        self._unsent: dict[str, WaitSpec] = {}
        self._closed: list[str] = []
        self._has_paused = False
        self._sending = threading.RLock()
        self._wakeups: SimpleQueue[None] = SimpleQueue()

    def wake(self) -> None:
        self._wakeups.put(None)
        if self.branches is not None:
            self.branches.wake()

    def end(self, how: End, grace: float = 0) -> None:
        """Ask the execution to end. Its code is interrupted after the grace period."""
        if how is End.MOVE:
            self.moving = True
            return
        if how is End.STOP:
            if self.stopped:
                return
            self.stopped = True
        elif URGENCY[how] > URGENCY[self.leaving]:
            self.leaving = how
        for scope in (self.scope, *list(self.steps)):
            if not (how is End.STOP and scope.is_cleanup):
                scope.ask_to_end(grace)
        self.wake()

    def resume(self, order: Execute) -> None:
        self.stopped |= order.stopping
        self.epoch, self.has_new_outcomes, self.pausing = order.epoch, True, False
        self.wake()

    def check(self) -> None:
        """Raise if the flow may not go on. It is called before anything that has an effect."""
        self.runner.read_orders()
        if self.leaving is not None:
            raise Unwind
        if self.fatal_error is not None:
            raise self.fatal_error

    def hand_back(self) -> Unwind:
        """Give the run back to the scheduler, and return the exception to unwind it with."""
        self.end(End.HAND_BACK, self.runner.stop_grace)
        return Unwind()

    def ask(self, report: ToScheduler) -> Any:
        """Send the report, and return the scheduler's reply once it is on disk."""
        self.send_log(final=True)
        answer = self.runner.link.ask(report)
        # The scheduler also refuses a stopped run's command so, after sending its `StopExecution`.
        if answer is None and not (
            isinstance(report, reports.RunCommand) and self._awaits_cleanup()
        ):
            self.leaving = self.leaving or End.FORGET
            raise Unwind
        return answer

    def begin_step(self, scope: Scope) -> None:
        scope.is_cleanup = self.may_clean_up
        self.steps[scope] = None
        # `end` may have come since the last check, and missed this scope.
        if self.leaving is not None or self._awaits_cleanup():
            scope.ask_to_end(self.runner.stop_grace)
        self.show_step()

    def end_step(self, scope: Scope) -> None:
        del self.steps[scope]
        if scope.was_interrupted:  # It may have left work behind, so the run changes its runner.
            self.must_move |= self.runner.retire()

    def show_step(self) -> None:
        if (file := self.runner.progress_file) is not None:
            file.set_steps(self.step_names())

    def has_lapsed(self) -> bool:
        """Return whether the worker's lease has run out since the run was last confirmed."""
        return self.runner.lapses() != self._lapses

    def confirm(self) -> None:
        """Raise `Unwind` if the run has gone to another worker during a lapse of the lease."""
        if (lapses := self.runner.lapses()) != self._lapses:
            self.ask(reports.ConfirmOwnership(self.run_id, self.epoch))
            self._lapses = -1 if lapses is None else lapses

    def step_in_flight(self) -> Scope | None:
        return next(iter(list(self.steps)), None) if self.steps else None

    def step_names(self) -> list[str]:
        """Return the names of the steps in flight, the oldest first."""
        return [it.step for it in list(self.steps)[: reports.MAX_STEPS_IN_FLIGHT] if it.step]

    def ask_to_clean_up(self, failure: reports.Finish | None = None) -> None:
        """Wait until the scheduler allows the cleanup, which may be after the run's children."""
        while not self.may_clean_up:
            report = reports.CleanUp(self.run_id, self.epoch, self.code.cleanup_timeout)
            if failure is not None and not self.stopped:
                report.error, report.retry_after = failure.error, failure.retry_after
            was_stopped, self.pausing = self.stopped, True
            if self.ask(report):
                self._on_pause(self, report.epoch)
                self._await_end_of_pause()
                self.check()
                continue
            self.pausing = False
            if not was_stopped:
                return
            # From here on the scheduler keeps the time.
            self.may_clean_up, self.scope.asked_to_end = True, False
            self.scope.deadline = self.scope.late_since = None
            if self.leaving is not None:
                self.scope.ask_to_end(0)

    def note_stop_raised(self) -> None:
        """Give the flow's handlers a grace period of their own, however long its step took."""
        if self.scope.deadline is not None and not self.scope.was_interrupted:
            grace = max(self.runner.stop_grace, 1.0)
            self.scope.deadline = max(self.scope.deadline, time.monotonic() + grace)

    def is_cleaning_up(self) -> bool:
        """Return whether the code that is calling now is cleanup code."""
        return (
            self.in_declared_cleanup
            or (self.stopped and cleanup_blocks.is_handling_stop())
            or cleanup_blocks.is_in_finally(interrupts.frames(sys._getframe(), self.scope.entry))
            or (self.branches is not None and self.branches.is_in_cleanup_task())
        )

    def mismatch(self, name: str, how: str) -> ReplayMismatch:
        """Return the error for a replay that does not fit. It fails the run even if caught."""
        retry = f"giveway retry {self.run_id}"
        remedy = f"use `{retry} --from-step '{name}'`, or undo the edit and use `{retry}`."
        wait = self.outcomes.waits.by_name.get(name)
        if wait and wait.ended_at is None:  # The failure closes it, so nothing must be dropped.
            remedy = f"use `{retry}`, which begins that wait again."
        self.fatal_error = mismatch = ReplayMismatch(
            f"The replay of run {self.run_id} no longer fits: {name} {how}. Either the flow was "
            "edited, or it reads a clock, a random number or other changing data outside a step, "
            f"or a retry has mended a failure that it had caught. To go on, {remedy}"
        )
        return mismatch

    def name_wait(self, label: str, signature: Signature, seconds: float | None) -> tuple[str, str]:
        """Return the wait's name and digest. One that is already open keeps its digest."""
        try:
            name = self.outcomes.name_wait(label, signature, seconds)
        except Shifted as shifted:
            raise self.mismatch(str(shifted), _SHIFTED) from None
        stored = self.outcomes.waits.by_name.get(name)
        return name, str(signature) if stored is None else stored.digest

    def open_wait(self, spec: WaitSpec) -> None:
        self.open_waits[spec.name] = self._unsent[spec.name] = spec

    def close_wait(self, name: str, *, is_over: bool) -> None:
        was_open = self.open_waits.pop(name, None) is not None
        if self._unsent.pop(name, None) is None and was_open and not is_over:
            self._closed.append(name)

    def report_waits(self, *, pause: bool) -> bool:
        """Send the opened and closed waits. If this returns True, call `await_resume`."""
        if pause and self.must_move:
            self.hand_back()
            return False
        if not (pause or self._unsent or self._closed):
            return False
        opens, after = list(self._unsent.values()), self.outcomes.read_up_to
        report = reports.UpdateWaits(self.run_id, self.epoch, after, opens, self._closed)
        if pause:
            report.pause_on, report.needs_unwind = len(self.open_waits), self._has_handlers()
            if not self._has_paused:
                if repeated := self.outcomes.waits.find_repeated(self.open_waits.values()):
                    raise self.mismatch(repeated, _SHIFTED)
                # An earlier execution may have left waits that this one does not come to.
                report.opens, report.closes = list(self.open_waits.values()), None
        self._unsent, self._closed = {}, []
        self._has_paused |= pause
        self.pausing = pause
        try:
            is_paused = self.ask(report) and pause
        except GivewayError as error:
            self.fatal_error, self.pausing = error, False
            raise
        if is_paused:
            self._on_pause(self, report.epoch)
            return True
        self.pausing, self.has_new_outcomes = False, True
        return False

    def await_resume(self) -> None:
        self._await_end_of_pause()
        if self.stopped and self.leaving is None:
            self.ask_to_clean_up()

    def await_outcomes(self) -> None:
        while not (self.has_new_outcomes or self.stopped) and self.leaving is None:
            self.runner.wait(self._wakeups)

    def read_new_outcomes(self) -> None:
        if self.has_new_outcomes:
            self.has_new_outcomes = False
            while not self._wakeups.empty():
                self._wakeups.get()
            self.outcomes.read_new()

    def is_replaying(self) -> bool:
        return self.outcomes.replays > 0

    def write_log(self, step: str | None, source: str, text: str) -> None:
        self.open_log().write(step, source, text)
        if self.runner.sends_lines_at_once:
            self.send_log(final=False)

    def flush_log(self, step: str | None, source: str) -> None:
        if self.log is not None and self.runner.sends_lines_at_once:
            with self._sending:
                if text := self.log.take_unfinished(step, source):
                    printed = Printed(self.run_id, self.epoch, step, source, text)
                    self.runner.link.tell_supervisor(printed)

    def show_progress(self, done: float, total: float | None) -> None:
        if (file := self.runner.progress_file) is not None:
            file.set_progress(done, total)
        else:
            self.open_log().progress = done, total

    def open_log(self) -> LogBuffer:
        with self._sending:
            self.log = self.log or LogBuffer()
            return self.log

    def send_log(self, *, final: bool) -> None:
        if self.log is not None:
            # Hold the lock from take to send, so that no other thread sends lines after `Finish`.
            with self._sending:
                lines, activity = self.log.take(final=final)
                if lines or activity:
                    self.runner.link.tell(
                        reports.LogBatch(self.run_id, self.epoch, lines, activity)
                    )

    def _awaits_cleanup(self) -> bool:
        return self.stopped and not self.may_clean_up

    def _await_end_of_pause(self) -> None:
        while self.pausing and self.leaving is None:
            self.runner.wait(self._wakeups)

    def _has_handlers(self) -> bool:
        if self.branches is not None and self.branches.has_handlers():
            return True
        return cleanup_blocks.has_handlers(interrupts.frames(sys._getframe(), self.scope.entry))

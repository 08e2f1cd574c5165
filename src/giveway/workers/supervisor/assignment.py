"""What a supervisor knows of one execution of a run, and when that is overdue."""

import math
import time

import msgspec

from giveway.common import reports
from giveway.common.outcomes import Outcome, Result
from giveway.common.wire import Execute
from giveway.workers.messages import STOP_GRACE, URGENCY, End, StepBegun, ToScheduler
from giveway.workers.runtime import failures
from giveway.workers.runtime.log_buffer import LogBuffer
from giveway.workers.supervisor.runner_process import Kind, RunnerProcess
from giveway.workers.supervisor.template_process import TemplateProcess

_AT_ONCE = (End.FORCE, End.HAND_BACK)


class Assignment:
    # Most runs never change these, so they are set on the class.
    runner: RunnerProcess | None = None  # It is None while the run waits for one.
    placed_at = 0.0
    pausing = False  # It has asked to pause, and has not been refused or resumed.
    is_paused = False
    moving = False
    leaving: End | None = None
    interrupt_at = math.inf  # A stop or `leaving` sets it, on the monotonic clock.
    due_at = math.inf  # It is the earliest of `interrupt_at` and the steps' timeouts.
    log: LogBuffer | None = None
    activity: str | None = None  # A shared runner has last reported this.
    overdue: str | None = None  # `why` has been told this.
    # It is held back until the runner's tree has ended.
    last_report: reports.Finish | reports.RunInterrupted | None = None

    def __init__(self, order: Execute, template: TemplateProcess) -> None:
        self.order, self.template = order, template
        self.key = order.run_id, order.epoch
        self.stopped = order.stopping
        self.since = time.monotonic()
        self.steps: dict[str, StepBegun] = {}

    def can_resume(self, order: Execute, template: TemplateProcess | None) -> bool:
        """Return whether the order is for this very execution, which its runner still holds."""
        is_held = self.runner is not None and not self.runner.is_retiring and self.leaving is None
        is_next = self.pausing and order.epoch == self.order.epoch + 1
        return is_held and is_next and template is self.template and not self.moving

    def resume(self, order: Execute) -> None:
        self.order, self.key = order, (order.run_id, order.epoch)
        self.pausing = self.is_paused = False
        self.stopped |= order.stopping
        self.overdue = None

    def end(self, how: End) -> bool:
        """Note that the execution is to end. Return whether that changes anything."""
        if how is End.MOVE:
            is_new, self.moving = not self.moving, True
            return is_new
        if how is End.STOP:
            is_new, self.stopped = not self.stopped, True
        elif is_new := URGENCY[how] > URGENCY[self.leaving]:
            self.leaving = how
        if is_new:
            grace = 0 if how in _AT_ONCE else STOP_GRACE
            self.set_interrupt(min(self.interrupt_at, time.monotonic() + grace))
        return is_new

    def observe(self, report: ToScheduler) -> bool:
        """Note what a report says of the execution. Return whether it may pause the run."""
        if type(report) is reports.LogBatch:
            self.activity = report.activity or self.activity
        elif type(report) is reports.CleanUp:
            self.pausing = True
            if self.stopped and self.leaving is None:
                self.set_interrupt(math.inf)  # From here on the scheduler keeps the time.
            return True
        elif type(report) is reports.UpdateWaits and report.pause_on is not None:
            self.pausing = True
            return True
        return False

    def open_log(self) -> LogBuffer:
        self.log = self.log or LogBuffer()
        return self.log

    def set_step(self, name: str, step: StepBegun | None) -> None:
        if step is not None:
            self.steps[name] = step
            self.due_at = min(self.due_at, _deadline(step))
        elif (over := self.steps.pop(name, None)) is not None and _deadline(over) <= self.due_at:
            self.set_interrupt(self.interrupt_at)

    def set_interrupt(self, at: float) -> None:
        self.interrupt_at = at
        self.due_at = min([at, *map(_deadline, self.steps.values())])

    def late_steps(self, now: float) -> list[StepBegun]:
        return [step for step in self.steps.values() if _deadline(step) <= now]

    def waits_for_another_machine(self) -> bool:
        """Return whether killing its runner would free its slot while a step goes on."""
        return self.leaving not in _AT_ONCE and any(step.is_remote for step in self.steps.values())

    @property
    def is_alone(self) -> bool:
        return self.runner is not None and self.runner.kind is Kind.PROCESS

    def step_in_flight(self) -> str | None:
        if self.runner is not None and self.is_alone:
            return next(iter(self.runner.progress.steps()), None)
        step: str | None = msgspec.json.decode(self.activity or "{}").get("step")
        return step

    def describe_lateness(self, now: float) -> str:
        """Return the first half of a sentence for `why`."""
        if self.interrupt_at > now and (late := self.late_steps(now)):
            return f"is past the timeout of step {late[0].name}"
        step = self.step_in_flight()
        where = "its own code" if step is None else f"step {step}"
        return f"is {'stopping' if self.stopped else 'leaving its worker'}, and is stuck in {where}"

    def reports_after_exit(self, crash: str | None) -> list[ToScheduler]:
        """Return what the scheduler must be told once the execution's runner has ended."""
        if self.last_report is not None:
            return [self.last_report]
        is_cut_short = self.stopped and self.interrupt_at < math.inf
        late = [] if is_cut_short else self.late_steps(time.monotonic())
        hand_back = reports.RunInterrupted(*self.key)
        if crash is not None and not late:
            hand_back.crash, hand_back.was_alone = crash, self.is_alone
        elif self.stopped:
            # A replay could not get past a body that is stuck outside any step.
            hand_back.needs_unwind = not is_cut_short or self.step_in_flight() is not None
        return [
            *(reports.RecordOutcome(*self.key, t.after, _timed_out(t)) for t in late),
            hand_back,
        ]


def _deadline(step: StepBegun) -> float:
    return math.inf if step.timeout is None else step.began + step.timeout


def _timed_out(step: StepBegun) -> Outcome:
    error = failures.timed_out(step.name.rpartition("#")[0], step.timeout or 0)
    error.add_note("It did not give in to an interrupt, so its process was killed.")
    status = Result.FAILED if step.retry_after is None else Result.RETRYING
    value, now = failures.to_json(error, step.retry_after), time.time()
    began = now - (time.monotonic() - step.began)
    return Outcome(0, step.name, step.kind, step.digest, status, value, step.attempt, began, now)

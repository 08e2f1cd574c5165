"""What a run's outcomes, open waits and steps in flight say of each path of its outline."""

import re
from enum import StrEnum

from giveway.common import step_paths
from giveway.common.outcomes import CALL, CLEANUP, Result
from giveway.common.waits import WaitKind
from giveway.operations.views.step_records import StepRecords
from giveway.yaml_flows.definition import Kind
from giveway.yaml_flows.outline import Outline, locate


class State(StrEnum):
    """The states of a step, those that call for attention first."""

    NEEDS_YOU = "needs_you"
    FAILED = "failed"
    RETRYING = "retrying"
    RUNNING = "running"
    WAITING = "waiting"
    STOPPED = "stopped"
    # The records do not tell whether the run was cut short in a loop, or in the step after it.
    DONE_OR_STOPPED = "done_or_stopped"
    STOPPED_OR_NOT_BEGUN = "stopped_or_not_begun"
    PASSED_OVER = "passed_over"  # It has failed, and the flow has gone on.
    DONE = "done"
    SKIPPED = "skipped"
    NOT_BEGUN = "not_begun"


ENDED = frozenset({State.DONE, State.SKIPPED, State.PASSED_OVER})  # The next step may follow.

_STATES: dict[str, State] = {
    Result.DONE: State.DONE,
    Result.FAILED: State.FAILED,
    Result.TIMED_OUT: State.FAILED,
    Result.RETRYING: State.RETRYING,
    Result.SKIPPED: State.SKIPPED,
}
_KINDS: dict[str, Kind] = {
    WaitKind.ASK: Kind.ASK,
    WaitKind.SLEEP: Kind.SLEEP,
    WaitKind.RUNS: Kind.FLOW,
    WaitKind.BLOCKERS: Kind.WAIT,
    WaitKind.STEPS: Kind.RUN_STEPS,
}
_OWN_LABELS = (step_paths.DEFINITION, step_paths.FINALLY, step_paths.STATUS)
_MISTAKE = re.compile(r"""Step (['"])(.+?)\1: """)


class Marks:
    """The latest news of each path. A step that has left no record has no mark."""

    def __init__(self, outline: Outline, records: StepRecords, error: str | None) -> None:
        self._outline, self.records = outline, records
        self._names = {step.name for step in (*outline.steps, *outline.final_steps)}
        self._passed: dict[Kind, int] = dict.fromkeys(Kind, 0)
        self.steps: dict[str, State] = {}
        self.cleanups: dict[str, State] = {}
        self.seqs: dict[str, int] = {}  # The key is a path, with its role for a cleanup.
        self.starts: dict[str, int] = {}  # These are the seqs of the starts of children.
        latest = self._add_stored(records)
        is_busy = self._add_waits(records)
        recent = []
        for name in records.in_flight:
            if found := locate(outline, name):
                path = name.rpartition("#")[0]
                path = step_paths.split(path)[0] if found.role else path
                is_busy |= self._add_in_flight(path, found.role)
                recent.append(path)
        # The flow has last been seen at these paths, so a loop among them may have more to do.
        self.recent = {
            around
            for path in (recent if is_busy else [*recent, latest])
            for around in (path, *step_paths.enclosing(path))
        }
        # A mistake in an expression fails the run, and stores no outcome.
        if (mistake := _MISTAKE.match(error or "")) and locate(outline, f"{mistake[2]}#1"):
            self.steps.setdefault(mistake[2], State.FAILED)
        for name in records.last_in_flight:
            if (found := locate(outline, name)) and not found.role:
                self.steps.setdefault(name.rpartition("#")[0], State.STOPPED)

    def _add_stored(self, records: StepRecords) -> str:
        """Return the path of the latest outcome before `finally` and the cleanups."""
        steps, seqs, latest, is_ending = self.steps, self.seqs, "", False
        by_kind = self._outline.names_waits_by_kind
        for seq, name, kind, status in records.stored:
            path, state = name.rpartition("#")[0], _STATES[status]
            if by_kind:
                path = self._with_path(path, kind, state)
            if (path[-1:] == ")" or step_paths.AT in path) and path not in self._names:
                is_ending |= path == step_paths.STATUS
                if path in _OWN_LABELS:
                    continue
                path, role = step_paths.split(path)
                if role == "cleanup":
                    self.cleanups[path], seqs[path + step_paths.CLEANUP] = state, seq
                    continue
                if role == "continued":
                    # The failure's own outcome has the error, so the step still leads to that.
                    state, seq = State.PASSED_OVER, seqs.get(path, seq)
                elif state is State.DONE and role.startswith("start "):
                    state, self.starts[path] = State.WAITING, seq
                elif role == "stop run":  # The answer was no, and a retry asks again.
                    state, seq = State.WAITING, seqs.get(path, seq)
            steps[path], seqs[path] = state, seq
            if not is_ending:
                latest = path
        return latest

    def _add_waits(self, records: StepRecords) -> bool:
        """Return whether any step waits."""
        has_any = False
        for wait in records.waits:
            path = wait.name.rpartition("#")[0]
            if self._outline.names_waits_by_kind and wait.kind in _KINDS:
                path = self._next_of(_KINDS[wait.kind], advance=1)
            if locate(self._outline, f"{path}#1"):
                state = State.NEEDS_YOU if wait.needs_you else State.WAITING
                self.steps[path] = State.RETRYING if wait.kind is WaitKind.BACKOFF else state
                has_any = True
        return has_any

    def _add_in_flight(self, path: str, role: str) -> bool:
        """Return false if the step has ended, which is stored before the run's row hears of it."""
        marks = self.cleanups if role == "cleanup" else self.steps
        return marks.setdefault(path, State.RUNNING) in (State.RUNNING, State.RETRYING)

    def _with_path(self, label: str, kind: str, state: State) -> str:
        """Return the label that this version would store, taking steps in the file's order."""
        if kind in _KINDS:
            return self._next_of(_KINDS[kind], advance=state is State.DONE)
        if kind in (CALL, CLEANUP) and label == "stop run":
            self._passed[Kind.ASK] -= 1
            return label + step_paths.AT + self._next_of(Kind.ASK, advance=0)
        if kind == CALL and label.startswith("start "):
            started = (it for it in self._of_kind(Kind.FLOW) if it not in self.starts)
            return label + step_paths.AT + next(started, "")
        return label

    def _next_of(self, kind: Kind, advance: int) -> str:
        left = self._of_kind(kind)[self._passed[kind] :]
        self._passed[kind] += advance
        return left[0] if left else ""

    def _of_kind(self, kind: Kind) -> list[str]:
        return [step.name for step in self._outline.steps if step.kind is kind]

"""Opening a wait of any kind, and the timers that end waits and runs."""

import math
from collections.abc import Sequence

from giveway.common.errors import InvalidInput
from giveway.common.status import TIMERS, Status, WaitKind
from giveway.kernel import (
    cleanups,
    cycles,
    graph,
    lifecycle,
    lines,
    pauses,
    plans,
    shelves,
    timeouts,
)
from giveway.kernel.model import Ending, Node, Run, Wait
from giveway.kernel.state import State


def open_wait(state: State, wait: Wait, already_failed: int | None = None) -> None:
    """Raises `Deadlock`, and changes nothing, if the wait would close a loop.

    The kernel knows nothing of ended runs: `already_failed` is one of the wait's targets that
    had failed or been stopped before.
    """
    run = wait.run
    if wait.kind in (WaitKind.BLOCKERS, WaitKind.STEPS) and run.task is None:
        call = "wait_for_blockers" if wait.kind is WaitKind.BLOCKERS else "run_steps"
        raise InvalidInput(f"{call}() needs a task, and {run} was not dispatched for one.")
    if already_failed is not None:
        pauses.add_wait(state, wait)
        pauses.end_wait(state, wait, culprit=already_failed)
        return
    targets = _targets(state, wait)
    if targets:
        cycles.refuse_loop(state, [run], targets)
    restore(state, wait)
    if wait.kind is WaitKind.RUNS and not targets:
        pauses.end_wait(state, wait)
    elif wait.kind is WaitKind.BLOCKERS:
        assert run.task is not None
        state.stirred.update(dict.fromkeys(run.task.blockers(), True))
    graph.raise_priority(state, targets, run.priority)


def restore(state: State, wait: Wait) -> None:
    """Put an open wait and its edges in place."""
    pauses.add_wait(state, wait)
    for target in _targets(state, wait):
        pauses.wait_on(state, wait, target)
    if wait.kind is WaitKind.RUNS:
        for run_id in wait.targets:
            state.awaited.setdefault(run_id, {})[wait] = None
    elif wait.kind in (WaitKind.BLOCKERS, WaitKind.STEPS):
        plans.watch(state, wait)


def next_attempt(state: State, run: Run, at: float) -> None:
    """The flow's code raised and has attempts left: rest outside the queue until `at`."""
    for wait in list(run.waits.values()):
        pauses.close_wait(state, wait)
    run.attempt += 1
    run.owes = run.unwinds = False
    rest = Wait(
        run=run,
        name=f"attempt {run.attempt}",
        kind=WaitKind.NEXT_ATTEMPT,
        opened_at=state.now,
        release=True,
        deadline=at,
    )
    pauses.add_wait(state, rest)
    pauses.pause(state, run)


def wake(state: State, run: Run) -> None:
    """A paused run has code to execute though none of its waits is over."""
    run.due = True
    state.effects.runs[run] = None
    pauses.refile(state, run)
    pauses.show_status(state, run)


def next_timer(state: State) -> float:
    first = state.timers.first()
    return math.inf if first is None else first[0]


def fire_timers(state: State) -> None:
    while (first := state.timers.first()) is not None and first[0] <= state.now:
        subject = first[-1]
        state.timers.discard(subject)
        if isinstance(subject, Wait):
            pauses.end_wait(state, subject, timed_out=subject.kind not in TIMERS)
        elif subject.ending is not None:
            cleanups.time_is_up(state, subject)
        elif subject.going:
            if timeouts.has_run_out(state, subject, first[0]):
                error = f"TimeoutError: the run executed for more than {subject.timeout:g} s"
                lifecycle.stop(state, [subject], Ending(Status.FAILED, error=error))
        else:
            subject.not_before = None
            state.effects.runs[subject] = None
            lines.refile(state, subject)


def _targets(state: State, wait: Wait) -> Sequence[Node]:
    if wait.kind is WaitKind.RUNS:
        return [run for run_id in wait.targets if (run := shelves.find(state, run_id))]
    task = wait.run.task
    if task is None:
        return []
    if wait.kind is WaitKind.BLOCKERS:
        return list(task.needs)
    if wait.kind is WaitKind.STEPS:
        return [*state.steps.get(task.id, ()), *task.blockers()]
    return []

"""Firing the timers of runs and waits, and moving them when the clock jumps."""

import math

from giveway.common.status import Status
from giveway.kernel import cleanups, deadlines, lifecycle, pauses, ready_runs, timeouts
from giveway.kernel.model import Ending, Run, Wait
from giveway.kernel.state import State


def next_timer(state: State) -> float:
    first = state.timers.first()
    at = math.inf if first is None else first[0]
    return min(at, deadlines.next_due(state)) if state.deadlines else at


def fire_timers(state: State) -> None:
    while (first := state.timers.first()) is not None and first[0] <= state.now:
        subject = first[-1]
        state.timers.discard(subject)
        if isinstance(subject, Wait):
            pauses.end_wait(state, subject, timed_out=subject.traits.times_out)
        elif subject.ending is not None:
            cleanups.time_out(state, subject)
        elif subject.going:
            if timeouts.has_run_out(state, subject, first[0]):
                error = f"TimeoutError: the run executed for more than {subject.timeout:g} s"
                lifecycle.stop(state, [subject], Ending(Status.FAILED, error=error))
        else:
            end_delay(state, subject, first[0])


def end_delay(state: State, run: Run, at: float) -> None:
    state.timers.discard(run)
    run.not_before = None
    deadlines.restart(state, run, at)
    state.effects.runs[run] = None
    ready_runs.reindex(state, run)


def move_timers(state: State, jumped_by: float, stood_still: float) -> None:
    """Keep the length of every timer, after the clock has jumped forward by `jumped_by` seconds.

    A sleep or delay that was read from the store keeps its date, since it may be this machine's
    clock that was wrong. The time that the scheduler `stood_still` counts towards sleeps and
    delays, but not towards a run's timeout.
    """
    for at, serial, subject in sorted(state.timers.entries.values()):
        if not isinstance(subject, Wait) and subject.going:
            by = jumped_by + stood_still
            if subject.cleanup_until is not None:
                subject.cleanup_until += by
                state.effects.runs[subject] = None
            if subject.counting_since is not None:
                subject.counting_since += by
            state.set_timer(at + by, subject)
        elif jumped_by and serial > state.timers_restored:
            if isinstance(subject, Wait):
                subject.opened_at += jumped_by
                subject.deadline = at + jumped_by
                state.effects.waits[subject] = None
            else:
                subject.not_before = at + jumped_by
                if subject.debounce_limit is not None:
                    subject.debounce_limit += jumped_by
                state.effects.runs[subject] = None
            state.set_timer(at + jumped_by, subject)

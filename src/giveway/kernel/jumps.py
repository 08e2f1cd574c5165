"""Moving timers when the clock is set, or when the scheduler has stood still."""

from giveway.kernel.model import Wait
from giveway.kernel.state import State


def move_timers(state: State, set_by: float, stood_still: float) -> None:
    """Keep the length of every timer, though the clock was set forward by `set_by` seconds.

    A sleep or delay that was read from the store keeps its date, since it may be this machine's
    clock that was wrong. Standing still counts towards those, but not towards executing.
    """
    for at, serial, subject in sorted(state.timers.entries.values()):
        if not isinstance(subject, Wait) and subject.going:
            by = set_by + stood_still
            if subject.cleanup_until is not None:
                subject.cleanup_until += by
                state.effects.runs[subject] = None
            if subject.since is not None:
                subject.since += by
            state.set_timer(at + by, subject)
        elif set_by and serial > state.timers_restored:
            if isinstance(subject, Wait):
                subject.opened_at += set_by
                subject.deadline = at + set_by
                state.effects.waits[subject] = None
            else:
                subject.not_before = at + set_by
                state.effects.runs[subject] = None
            state.set_timer(at + set_by, subject)

"""Spans of time in which a run was in one phase, worked out from its events and its loans."""

import math
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

PHASES = ("queued", "executing", "paused", "lent", "stopping")

_PHASE_AFTER = {
    "queued": "queued",
    "dequeued": "executing",
    "resumed": "executing",
    "blocked": "paused",
    "needs_you": "paused",
    "attempt_failed": "paused",
    "stopping": "stopping",
    "run_ended": None,
}

Interval = tuple[float, float]


class Span(NamedTuple):
    phase: str
    start: float
    end: float


def totals(spans: Iterable[Span]) -> dict[str, float]:
    """Return the seconds spent in each phase that has a span."""
    spent: dict[str, float] = {}
    for phase, start, end in spans:
        spent[phase] = spent.get(phase, 0.0) + end - start
    return spent


def from_events(events: Iterable[tuple[float, str]], now: float) -> Iterator[Span]:
    """Turn the times and kinds of a run's events into spans."""
    phase, since = None, 0.0
    for at, kind in events:
        following = _PHASE_AFTER.get(kind, phase)
        # A stopping run is resumed for its cleanup, and is stopping until it ends.
        if following != phase and (phase != "stopping" or following is None):
            if phase is not None:
                yield Span(phase, since, max(at, since))
            phase, since = following, at
    if phase is not None:
        yield Span(phase, since, max(now, since))


def within(spans: Iterable[Span], start: float, end: float) -> list[Span]:
    """Return the parts of the spans that lie between two times."""
    cut = (Span(it.phase, max(it.start, start), min(it.end, end)) for it in spans)
    return [span for span in cut if span.start < span.end]


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    found: list[Interval] = []
    first, last = -math.inf, -math.inf
    for start, end in sorted(intervals, key=itemgetter(0)):
        if start > last:
            found.append((first, last))
            first = start
        if end > last:
            last = end
    return [*found, (first, last)][1:]


def overlaps(these: list[Interval], those: list[Interval]) -> Iterator[Interval]:
    """Yield the overlaps of two lists that are in the order of time, using them up."""
    while these and those:
        start, end = max(these[-1][0], those[-1][0]), min(these[-1][1], those[-1][1])
        if start < end:
            yield start, end
        (these if these[-1][0] == start else those).pop()


def with_loans(spans: Iterable[Span], loans: list[Interval]) -> Iterator[Span]:
    """Split the paused spans where the run's slot was lent."""
    ahead = [*loans, (math.inf, math.inf)]
    index = 0
    for span in spans:
        at = span.start
        if span.phase != "paused":
            yield span
        while span.phase == "paused" and at < span.end:
            while ahead[index][1] <= at:
                index += 1
            start, end = ahead[index]
            phase, until = ("paused", start) if at < start else ("lent", end)
            yield Span(phase, at, min(until, span.end))
            at = until

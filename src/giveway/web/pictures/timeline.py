"""The layout of a run, its steps and related runs as bars on a time axis, in percent."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from giveway.operations.views import spans
from giveway.operations.views.shapes import View
from giveway.operations.views.spans import PHASES, Span
from giveway.operations.views.timeline import Timeline

_MIN_WIDTH = 0.8  # percent
_LONG_WAIT = 0.75  # A wait for the beginning that would take this share of the axis is cut.
_KEPT_OF_WAIT = 0.05  # This is a share of the rest.
_MAX_TICKS = 5
_TICKS = [
    *(factor * 10.0**power for power in range(-3, 1) for factor in (1, 2, 5)),
    *(unit * factor for unit in (1, 60) for factor in (10, 15, 30, 60, 120, 300)),
    *(3600 * hours for hours in (12, 24, 48, 120, 240, 720, 2400, 8760, 87600)),
]


class Bar(NamedTuple):
    phase: str
    x: float
    width: float
    length: float  # seconds


class Row(NamedTuple):
    kind: Literal["own", "run", "step", "in_flight", "others"]
    id: int | str
    name: str
    status: str
    spans: list[Span]
    members: int = 1  # A row of others stands for this many.

    @property
    def length(self) -> float:
        """Return the seconds that it took. Only the run itself counts its time in the queue."""
        counted = (it for it in self.spans if self.kind == "own" or it.phase != "queued")
        return sum(span.end - span.start for span in counted)

    @property
    def began_at(self) -> float | None:
        return next((span.start for span in self.spans if span.phase != "queued"), None)


class Picture:
    def __init__(self, run: View, spent: Timeline, status: str) -> None:
        """`status` is that of the attempt which is drawn."""
        self.spent = spent
        rows = sorted(_rows(run, spent), key=lambda row: row.began_at or spent.now)
        self.rows = [Row("own", run["id"], run["flow"], status, spent.own), *rows, *_others(spent)]
        own, drawn = spans.totals(spent.own), {it.phase for row in self.rows for it in row.spans}
        shown = [*PHASES[:-1], *(phase for phase in ("stopping", "going") if phase in drawn)]
        self.totals = {phase: own.get(phase, 0.0) for phase in shown}
        self._fit_axis()

    def ticks(self) -> list[tuple[float, float]]:
        """Return the x of each tick, and its seconds since the first."""
        gap = next((tick for tick in _TICKS if self._length / tick < _MAX_TICKS), self._length)
        ticks = [(round(self._x(self._zero + n * gap), 2), n * gap) for n in range(_MAX_TICKS)]
        return [tick for tick in ticks if tick[0] < 88]  # A label needs room to its right.

    def bars(self, row: Row) -> Iterator[Bar]:
        for span, length in _merge_short(row.spans, self._length * _MIN_WIDTH / 100):
            if span.end >= self._start:
                left = max(self._x(span.start), 0)
                width = max(self._x(span.end) - left, _MIN_WIDTH)
                yield Bar(span.phase, round(min(left, 100 - width), 2), round(width, 2), length)

    def _x(self, at: float) -> float:
        return 100 * (at - self._start) / self._length

    def _fit_axis(self) -> None:
        """Span all rows, but leave out most of a long wait before anything happened."""
        drawn = [row.spans for row in self.rows if row.spans]
        start = min((its[0].start for its in drawn), default=self.spent.now)
        end = max((its[-1].end for its in drawn), default=start)
        working = (it.start for its in drawn for it in its if it.phase not in ("queued", "paused"))
        began = min(working, default=start)
        self.cut = began - start if began - start > _LONG_WAIT * (end - start) else 0.0
        self._zero = start + self.cut
        self._start = began - _KEPT_OF_WAIT * (end - began) if self.cut else start
        self._length = max(end - self._start, 0.001)


def _rows(run: View, spent: Timeline) -> Iterator[Row]:
    for step in reversed(spent.steps.drawn):
        its = spent.step_spans(step.began_at, step.ended_at)
        yield Row("step", f"step-{step.id}", step.name, step.status, its)
    if spent.in_flight:
        yield Row("in_flight", "in-flight", run["step"], run["status"], spent.in_flight)
    for other, its in spent.others:
        yield Row("run", other["id"], other["flow"], other["status"], its)


def _others(spent: Timeline) -> Iterator[Row]:
    """Yield one row for all the steps that have none, and likewise for children and borrowers."""
    for noun, it in (
        ("step", spent.steps),
        ("child run", spent.children),
        ("borrower", spent.borrowers),
    ):
        if it.others_begun:
            going = (Span("going", *interval) for interval in it.others_going)
            its = spans.within(going, spent.start, spent.until)
            yield Row("others", f"other-{noun.split()[0]}", noun, "", its, it.others_begun)


def _merge_short(some: Sequence[Span], shortest: float) -> list[tuple[Span, float]]:
    """Merge spans that are too short to see into one of their main phase. Add each one's length."""
    groups: list[list[Span]] = []
    for span in some:
        if groups and span.end - groups[-1][0].start < shortest:
            groups[-1].append(span)
        else:
            groups.append([span])
    merged: list[tuple[Span, float]] = []
    for group in groups:
        spent = spans.totals(group)
        phase, start, length = (
            max(spent, key=spent.__getitem__),
            group[0].start,
            sum(spent.values()),
        )
        if merged and merged[-1][0].phase == phase and start - merged[-1][0].end < shortest / 2:
            earlier, its_length = merged.pop()
            start, length = earlier.start, length + its_length
        merged.append((Span(phase, start, group[-1].end), length))
    return merged

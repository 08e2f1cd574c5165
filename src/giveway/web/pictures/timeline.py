"""A run, its steps and the runs around it as bars on one axis. Places are percentages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from giveway.common.outcomes import CLEANUP, STEP
from giveway.operations.views.shapes import View
from giveway.operations.views.timeline import Span, Timeline, seconds, totals

_THINNEST = 0.3  # percent
_MOST_TICKS = 5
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
    run: View | None
    step: View | None
    bars: list[Bar]
    length: float


class Picture(NamedTuple):
    rows: list[Row]
    ticks: list[tuple[float, float]]  # where, and seconds since the start
    totals: dict[str, float]
    complete: bool


def draw(
    run: View,
    spent: Timeline,
    steps: Sequence[View],
    others: Sequence[View],
    their_spans: Sequence[list[Span]],
    now: float,
) -> Picture:
    rows: list[tuple[View | None, View | None, list[Span]]] = []
    for step in steps:
        if step["kind"] in (STEP, CLEANUP):
            span = Span("executing", seconds(step["started_at"]), seconds(step["ended_at"]))
            rows.append((None, step, [span]))
    rows += [(other, None, spans) for other, spans in zip(others, their_spans, strict=True)]
    rows.sort(key=lambda row: row[2][0].start if row[2] else now)
    rows.insert(0, (run, None, spent.own))
    drawn = [spans for _, _, spans in rows if spans]
    start = min((spans[0].start for spans in drawn), default=now)
    length = max(max((spans[-1].end for spans in drawn), default=now) - start, 0.001)
    gap = next((tick for tick in _TICKS if length / tick < _MOST_TICKS), length)
    ticks = [(round(100 * n * gap / length, 2), n * gap) for n in range(_MOST_TICKS)]
    return Picture(
        [
            Row(its_run, step, list(_bars(spans, start, length)), sum(totals(spans).values()))
            for its_run, step, spans in rows
        ],
        [tick for tick in ticks if tick[0] < 88],  # a label needs room to its right
        totals(spent.own),
        spent.complete,
    )


def _bars(spans: Sequence[Span], start: float, length: float) -> Iterator[Bar]:
    for span in _visible(spans, length * _THINNEST / 100):
        width = max(100 * (span.end - span.start) / length, _THINNEST)
        x = min(100 * (span.start - start) / length, 100 - width)
        yield Bar(span.phase, round(x, 2), round(width, 2), span.end - span.start)


def _visible(spans: Sequence[Span], thinnest: float) -> list[Span]:
    """Neighbours too thin to see become one, of the phase that they mostly are."""
    groups: list[list[Span]] = []
    for span in spans:
        if groups and span.end - groups[-1][0].start < thinnest:
            groups[-1].append(span)
        else:
            groups.append([span])
    merged: list[Span] = []
    for group in groups:
        spent = totals(group)
        phase = max(spent, key=spent.__getitem__) if len(group) > 1 else group[0].phase
        if merged and merged[-1].phase == phase and group[0].start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=group[-1].end)
        else:
            merged.append(Span(phase, group[0].start, group[-1].end))
    return merged

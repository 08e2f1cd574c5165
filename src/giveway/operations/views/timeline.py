"""How runs spent their time: queued, executing, paused, or paused with their slot lent."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from giveway.operations.views.shapes import View
from giveway.store import tails
from giveway.store.database import Sql

PHASES = ("queued", "executing", "paused", "lent")

_OWN_EVENTS, _OTHERS_EVENTS = 2_000, 100  # the latest ones, of the run and of each other run
_NEIGHBOURS = 12_000  # runs of its queue that are searched for borrowers
_BEGINS = {
    "queued": "queued",
    "dequeued": "executing",
    "resumed": "executing",
    "blocked": "paused",
    "needs_you": "paused",
    "run_ended": None,
}


class Span(NamedTuple):
    phase: str
    start: float
    end: float


class Lending:
    """When the slots of some runs were in use by runs that began on them."""

    def __init__(self, now: float) -> None:
        self.spans: dict[int, list[tuple[float, float]]] = {}
        self.borrowers: dict[int, list[int]] = {}  # the newest first
        self.complete = True  # every borrower was found
        self._now = now
        self._searched: set[tuple[str, str]] = set()

    def search(self, sql: Sql, run: View, start: float, end: float, most: int) -> None:
        """Among the runs of this one's queue, once for each queue."""
        queue = run["project"], run["queue"]
        if queue in self._searched:
            return
        self._searched.add(queue)
        finished = tails.finished_between(sql, *queue, start, end, most)
        self.complete &= len(finished) < most
        for run_id, lender, began, ended in tails.going_since(sql, *queue, start, most) + finished:
            if lender is not None:
                self.spans.setdefault(lender, []).append((began, ended or self._now))
                self.borrowers.setdefault(lender, []).append(run_id)


class Timeline:
    def __init__(self, sql: Sql, run: View, now: float) -> None:
        self._sql, self._now = sql, now
        self._lending = Lending(now)
        self._all_events = True
        self._start = seconds(run["created_at"])
        self._end = seconds(run["ended_at"]) if run["ended_at"] else now
        self.own = self._spans(run, _OWN_EVENTS, _NEIGHBOURS)
        self.borrowers = self._lending.borrowers.get(run["id"], [])

    @property
    def complete(self) -> bool:
        return self._all_events and self._lending.complete

    def of_others(self, others: Sequence[View]) -> list[list[Span]]:
        queues = len({run["queue"] for run in others})
        return [self._spans(run, _OTHERS_EVENTS, _NEIGHBOURS // 2 // queues) for run in others]

    def _spans(self, run: View, events: int, neighbours: int) -> list[Span]:
        turns = tails.turns(self._sql, run["id"], events)
        self._all_events &= len(turns) < events
        if not turns and run["began_at"] is None:  # no scheduler has seen it yet
            turns = [(seconds(run["created_at"]), "queued")]
        spans = list(_phases(reversed(turns), self._now))
        if not any(span.phase == "paused" for span in spans):
            return spans
        self._lending.search(self._sql, run, self._start, self._end, neighbours)
        return list(_with_loans(spans, sorted(self._lending.spans.get(run["id"], ()))))


def seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def totals(spans: Iterable[Span]) -> dict[str, float]:
    spent = dict.fromkeys(PHASES, 0.0)
    for phase, start, end in spans:
        spent[phase] += end - start
    return spent


def _phases(turns: Iterable[tuple[float, str]], now: float) -> Iterator[Span]:
    phase, since = None, 0.0
    for at, kind in turns:
        if (following := _BEGINS.get(kind, phase)) != phase:
            if phase is not None:
                yield Span(phase, since, max(at, since))
            phase, since = following, at
    if phase is not None:
        yield Span(phase, since, max(now, since))


def _with_loans(spans: Iterable[Span], loans: list[tuple[float, float]]) -> Iterator[Span]:
    """Both are in the order of time, so one walk along each does it."""
    merged: list[list[float]] = []
    for start, end in loans:
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    merged.append([math.inf, math.inf])
    index = 0
    for span in spans:
        at = span.start
        if span.phase != "paused":
            yield span
        while span.phase == "paused" and at < span.end:
            while merged[index][1] <= at:
                index += 1
            start, end = merged[index]
            phase, until = ("paused", start) if at < start else ("lent", end)
            yield Span(phase, at, min(until, span.end))
            at = until

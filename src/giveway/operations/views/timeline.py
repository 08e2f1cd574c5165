"""Where the time of one attempt of a run went: in the run, its steps, children and borrowers."""

import heapq
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Generic, TypeVar

from giveway.common.checks import MAX_ID
from giveway.common.errors import NotFound
from giveway.common.outcomes import CLEANUP, SETUP, STEP, Result
from giveway.operations.views import runs, spans
from giveway.operations.views.shapes import View
from giveway.operations.views.spans import Interval, Span
from giveway.store import attempts, events, outcomes, tasks, timelines, waits
from giveway.store.database import Sql
from giveway.store.timelines import Child, Step

_OWN_EVENTS, _OTHERS_EVENTS = 2_000, 100  # This many are read of the run, and of each other run.
_CHILDREN, _OUTCOMES = 20_000, 5_000  # The notable ones are chosen among this many.
_NEIGHBOURS = 12_000  # This many runs of its queue are searched for borrowers.
_FEW = 20  # Up to this many children, steps or borrowers are all drawn.
_OF_EACH = 5  # Of more, this many failed, going and slowest ones are.
_FAILED = frozenset({Result.FAILED, Result.TIMED_OUT, Result.RETRYING})
_NEVER = sys.float_info.max

Work = TypeVar("Work", Child, Step)


class Selection(Generic[Work]):
    """The runs or steps that get a row each, and when any of the others was going."""

    def __init__(self, found: Sequence[Work], now: float) -> None:
        def longest(some: list[Work]) -> list[Work]:
            return heapq.nlargest(
                _OF_EACH, some, lambda it: (it.ended_at or now) - (it.began_at or now)
            )

        begun = [it for it in found if it.began_at is not None]
        failed = [it for it in found if it.status in _FAILED]
        going = [it for it in begun if it.ended_at is None]
        ended = [it for it in begun if it.ended_at is not None and it.status not in _FAILED]
        groups = {"failed": failed, "going": going, "slowest": ended}
        self.total, self.of_each = len(found), _OF_EACH
        self.counts = {name: len(group) for name, group in groups.items() if group}
        self.drawn: list[Work] = list(found)
        if len(found) > _FEW:
            self.drawn = [it for group in groups.values() for it in longest(group)]
        drawn_ids = {it.id for it in self.drawn}
        times = [(it.began_at or now, it.ended_at or now) for it in begun if it.id not in drawn_ids]
        self.left_out, self.others_begun = self.total - len(self.drawn), len(times)
        self.others_going = spans.merged(times)


class _Neighbours:
    """When the runs of one queue were going, by their lender, their parent and their task."""

    def __init__(self, sql: Sql, run: View, during: Interval, now: float, most: int) -> None:
        self.by_lender: dict[int | None, list[Interval]] = defaultdict(list)
        self.by_parent: dict[int | None, list[Interval]] = defaultdict(list)
        self.by_task: dict[int | None, list[Interval]] = defaultdict(list)
        queue = run["project"], run["queue"]
        ended = timelines.ended_between(sql, *queue, *during, most)
        self.complete = len(ended) < most
        self.rows = timelines.going_since(sql, *queue, during[0], most) + ended
        for row in self.rows:
            going = row.began_at, row.ended_at or now
            self.by_lender[row.lent_by].append(going)
            # A run that began on its parent's slot is counted for the parent already.
            if row.parent_id != row.lent_by:
                self.by_parent[row.parent_id].append(going)
            if row.task_id is not None:
                self.by_task[row.task_id].append(going)


class Timeline:
    """The spans of one attempt of a run, by default its latest, and of its notable work."""

    def __init__(self, sql: Sql, run: View, number: int | None = None) -> None:
        self._sql, self._run, self.now = sql, run, time.time()
        self._queues: dict[tuple[str, str], _Neighbours] = {}
        self._retried_borrowers: list[Interval] = []
        self.complete = True
        self.latest = attempts.count(sql, run["id"])
        self.number = self.latest if number is None else number
        if not 1 <= self.number <= self.latest:
            raise NotFound(f"Run {run['id']} has no attempt {number}.")
        self._find_bounds()
        self.children = Selection(self._children(), self.now)
        self.own = self._spans(run, _OWN_EVENTS, _NEIGHBOURS)
        self.borrowers = Selection(self._borrowers(), self.now)
        self.others = self._others([*self.children.drawn, *self.borrowers.drawn])
        stored = timelines.latest_outcomes(sql, run["id"], _OUTCOMES)
        self.complete &= len(stored) < _OUTCOMES
        self.steps = Selection([it for it in stored if self._is_its_step(it)], self.now)
        self.in_flight = self._step_in_flight(stored)

    def step_spans(self, start: float, end: float) -> list[Span]:
        """Return the spans of a step, which is stopping from when its run is."""
        stop = next((span.start for span in self.own if span.phase == "stopping"), _NEVER)
        if start < stop < end:
            return [Span("executing", start, stop), Span("stopping", stop, end)]
        return [Span("stopping" if stop <= start else "executing", start, end)]

    def _find_bounds(self) -> None:
        """Find when the attempt was queued and ended, and when the next one was queued."""
        sql, run_id = self._sql, self._run["id"]
        self.start = attempts.cause(sql, run_id, self.number).retried_at
        if self.number == self.latest:
            self._end = seconds(self._run["ended_at"]) if self._run["ended_at"] else self.now
            self.until, self._last_event = _NEVER, MAX_ID - 1
        else:
            following = attempts.cause(sql, run_id, self.number + 1)
            self.until, self._last_event = following.retried_at, following.last_event
            self._end = attempts.after(sql, run_id, self.number - 1, 1, 1)[0].ended_at or self.until

    def _children(self) -> list[Child]:
        """Return the children that were live during the attempt, as they were before the next."""
        sql, run = self._sql, self._run
        found = {it.id: it for it in timelines.children(sql, run["id"], self.until, _CHILDREN)}
        self.complete &= len(found) < _CHILDREN
        if found and self.number < self.latest:
            for it, queue in timelines.children_before_retry(sql, run["id"], self.until, _CHILDREN):
                if it.id in found:
                    found[it.id] = it
                if queue == run["queue"] and it.began_at and it.ended_at:
                    self._retried_borrowers.append((it.began_at, it.ended_at))
        return [it for it in found.values() if it.ended_at is None or it.ended_at > self.start]

    def _borrowers(self) -> list[Child]:
        """Return the runs, other than its children, that began on the run's slot."""
        run_id = self._run["id"]
        found = [
            row.id
            for queue in self._queues.values()
            for row in queue.rows
            if row.lent_by == run_id != row.parent_id and row.began_at < self.until
        ]
        return timelines.by_ids(self._sql, found)

    def _others(self, drawn: list[Child]) -> list[tuple[View, list[Span]]]:
        statuses = {it.id: it.status for it in drawn}
        others = runs.summaries(self._sql, sorted(statuses))
        neighbours = _NEIGHBOURS // 2 // max(len({other["queue"] for other in others}), 1)
        return [
            (it | {"status": statuses[it["id"]]}, self._spans(it, _OTHERS_EVENTS, neighbours))
            for it in others
        ]

    def _is_its_step(self, step: Step) -> bool:
        is_step = step.kind in (STEP, SETUP, CLEANUP)
        # A worker's clock may be behind, so the first attempt has no lower bound.
        is_earlier = self.number > 1 and step.ended_at < self.start
        return is_step and not is_earlier and step.ended_at <= self.until

    def _step_in_flight(self, stored: list[Step]) -> list[Span]:
        """Return its spans. Its beginning is not stored, so it counts from what came before it."""
        name = self._run["step"]
        if name is None or self.number < self.latest:
            return []
        if any(it.name == name and it.status != Result.RETRYING for it in stored):
            return []  # A step's end is stored before the run's row hears of it.
        resumed = (span.start for span in self.own if span.phase == "executing")
        start = max([self.start, *resumed, *(it.ended_at for it in stored[:1])])
        return self.step_spans(min(start, self.now), self.now)

    def _spans(self, run: View, most: int, neighbours: int) -> list[Span]:
        found = events.before(self._sql, self._last_event + 1, most, run["id"])
        changes = [(event.at, event.kind) for event in reversed(found)]
        if len(found) == most:
            self.complete &= found[-1].at <= self.start
        elif changes or run["began_at"] is None:
            # A run that its starter has stored is queued before any scheduler has seen it.
            changes.insert(0, (seconds(run["created_at"]), "queued"))
        its = spans.within(spans.from_events(changes, self.now), self.start, self.until)
        if not any(span.phase == "paused" for span in its):
            return its
        name = run["project"], run["queue"]
        if name not in self._queues:
            during = self.start, self._end
            self._queues[name] = _Neighbours(self._sql, run, during, self.now, neighbours)
            self.complete &= self._queues[name].complete
        return list(spans.with_loans(its, self._loans(run, self._queues[name], most)))

    def _loans(self, run: View, queue: _Neighbours, most: int) -> list[Interval]:
        """Return when a run's slot was lent.

        Only a run that begins on a lent slot leaves a record of it. A child or blocker that was
        going already moves onto the slot once the run waits for it.
        """
        sql, needed = self._sql, list(queue.by_parent[run["id"]])
        for _, task_id, _ in tasks.edges_from(sql, [run["task_id"]] if run["task_id"] else []):
            needed += queue.by_task.get(task_id, ())
        waiting = outcomes.times_waiting_for_work(sql, run["id"], most)
        for _, wait in waits.of_runs(sql, [run["id"]]):
            if wait.traits.waits_for in ("runs", "tasks") and not wait.release:
                waiting.append((wait.opened_at, self.now))
        moved = spans.overlaps(spans.merged(needed), spans.merged(waiting))
        retried = self._retried_borrowers if run is self._run else []
        return spans.merged([*queue.by_lender[run["id"]], *moved, *retried])


def seconds(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()

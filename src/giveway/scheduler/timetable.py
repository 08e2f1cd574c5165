"""When each schedule is next due."""

import math

from giveway.common import cron
from giveway.common.catalog import Catalog, ScheduleSpec
from giveway.kernel.ranking import Ranking
from giveway.store import schedules
from giveway.store.database import Sql


class Timetable:
    def __init__(self, sql: Sql) -> None:
        self._due: Ranking[ScheduleSpec] = Ranking()
        self._unserved: dict[ScheduleSpec, float] = {}  # due, with no worker for the flow
        for schedule, at in schedules.every(sql).items():
            self._put(schedule, at)

    def next_due(self) -> float:
        first = self._due.first()
        return math.inf if first is None else first[0]

    def declare(self, sql: Sql, catalog: Catalog, now: float) -> None:
        """A worker's code says which schedules its flows have. Unchanged ones keep their turn."""
        while self._unserved:
            self._put(*self._unserved.popitem())
        flows, wanted = (
            {(spec.project, spec.name) for spec in catalog.flows},
            set(catalog.schedules),
        )
        dropped = [s for s in self._due if (s.project, s.flow) in flows and s not in wanted]
        schedules.remove(sql, dropped)
        for schedule in dropped:
            self._due.discard(schedule)
        self._advance(sql, [s for s in wanted if s not in self._due.entries], now)

    def take_due(self, sql: Sql, now: float, served: set[tuple[str, str]]) -> list[ScheduleSpec]:
        """Each comes once, however many of its ticks have been missed."""
        due = []
        while (first := self._due.first()) is not None and first[0] <= now:
            at, _, schedule = first
            self._due.discard(schedule)
            if (schedule.project, schedule.flow) in served:
                due.append(schedule)
            else:
                self._unserved[schedule] = at
        self._advance(sql, due, now)
        return due

    def _advance(self, sql: Sql, which: list[ScheduleSpec], now: float) -> None:
        ticks = {when: cron.next_tick(*when, now) for when in {(s.cron, s.tz) for s in which}}
        planned = [(s, at) for s in which if (at := ticks[s.cron, s.tz]) is not None]
        schedules.save(sql, planned)
        for schedule, at in planned:
            self._put(schedule, at)

    def _put(self, schedule: ScheduleSpec, at: float) -> None:
        self._due.put((at, schedule.id, schedule))

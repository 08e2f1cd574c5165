"""The schedules, and when each is next due."""

import math
from collections.abc import Container, Iterable

from msgspec.structs import replace

from giveway.common import cron
from giveway.common.catalog import Catalog, ScheduleSpec
from giveway.common.schedule_names import free_name, usual_name
from giveway.kernel.heap import IndexedHeap
from giveway.scheduler.expectations import Expectations
from giveway.store import schedules, ticks
from giveway.store.database import Sql
from giveway.store.schedules import UNPLANNED, Schedule

Key = tuple[str, str]  # These are a project and a schedule's name.

_SKEW = 60.0  # A clock can go back by this many seconds without a tick coming twice.


class Timetable:
    def __init__(self, sql: Sql, expectations: Expectations) -> None:
        self.schedules: dict[Key, Schedule] = {}
        self._expectations = expectations
        self._due: IndexedHeap[Key] = IndexedHeap()
        self._unserved: set[Key] = set()  # These are due, and have no worker.
        for schedule in schedules.every(sql):
            self._index(schedule)

    def next_due(self) -> float:
        first = self._due.first()
        return math.inf if first is None else first[0]

    def is_paused(self, project: str, name: str) -> bool:
        schedule = self.schedules.get((project, name))
        return schedule is not None and bool(schedule.paused)

    def declare(self, sql: Sql, catalog: Catalog, now: float) -> None:
        """Replace the schedules that code has declared for the catalog's flows."""
        for key in list(self._unserved):
            self._index(self.schedules[key])
        flows = {(spec.project, spec.name) for spec in catalog.flows}
        of_flows = [s for s in self.schedules.values() if (s.project, s.flow) in flows]
        self._bring_forward(sql, of_flows, now)
        before = {s.key: s for s in of_flows if s.in_code}
        wanted = self._named(catalog.schedules, before)
        for key in before.keys() - wanted.keys():
            self.remove(sql, before[key], now)
        self._save(sql, [self._row(s, key, in_code=True) for key, s in wanted.items()], now)

    def add_unplanned(self, sql: Sql, specs: list[ScheduleSpec], now: float) -> None:
        """Store a client's declared schedules, in place of those that other clients have stored.

        The client may have older code. So they change nothing that a worker has declared, and
        fire only once a worker declares them too.
        """
        flows = {(spec.project, spec.flow) for spec in specs}
        for schedule in list(self.schedules.values()):
            if schedule.awaits_worker and (schedule.project, schedule.flow) in flows:
                self.remove(sql, schedule, now)
        ids, taken = {s.id for s in self.schedules.values()}, set(self.schedules)
        new = [
            spec
            for spec in specs
            if spec.id not in ids and (spec.project, spec.name or usual_name(spec)) not in taken
        ]
        rows = [self._row(spec, key, in_code=True) for key, spec in self._named(new, {}).items()]
        schedules.add(sql, rows)
        for row in rows:
            self._index(row)

    def set_schedule(self, sql: Sql, name: str, spec: ScheduleSpec, now: float) -> None:
        self._save(sql, [self._row(spec, (spec.project, name), in_code=False)], now)

    def set_paused(self, sql: Sql, schedule: Schedule, paused: bool, now: float) -> None:
        self._save(sql, [replace(schedule, paused=int(paused), next_at=UNPLANNED)], now)
        if not paused:
            self._expectations.resume(sql, now, schedule.project, schedule.flow, schedule.name)

    def resume_flow(self, sql: Sql, project: str, flow: str, now: float) -> None:
        """Note that the flow's ticks and successes are expected again from now on."""
        of_flow = [s for s in self.schedules.values() if (s.project, s.flow) == (project, flow)]
        planned = [s for s in of_flow if s.next_at != UNPLANNED]
        self._save(sql, [replace(s, ticking_since=now) for s in planned], now)
        self._expectations.resume(sql, now, project, flow)

    def remove(self, sql: Sql, schedule: Schedule, now: float) -> None:
        schedules.remove(sql, [schedule])
        del self.schedules[schedule.key]
        self._due.discard(schedule.key)
        self._unserved.discard(schedule.key)
        self._expectations.expect(sql, _subject(schedule), None, now)

    def replan(self, sql: Sql, now: float) -> None:
        """Work out the next ticks again, after the clock has been set back."""
        self._bring_forward(sql, self.schedules.values(), now)
        self._expectations.replan(sql, now)

    def take_due(self, sql: Sql, now: float, served: Container[tuple[str, str]]) -> list[Schedule]:
        """Plan the next tick of each schedule that is due, and return them as they were before."""
        due = []
        while self.next_due() <= now:
            schedule = self.schedules[self._due.peek()]
            self._due.discard(schedule.key)
            if (schedule.project, schedule.flow) in served:
                due.append(schedule)
            else:
                self._unserved.add(schedule.key)
        self._advance(sql, due, now)
        return due

    def _named(
        self, specs: list[ScheduleSpec], before: dict[Key, Schedule]
    ) -> dict[Key, ScheduleSpec]:
        """Name the schedules that replace those of `before`. An unchanged one keeps its name."""
        unique = {spec.id: spec for spec in specs}.values()
        named = {(spec.project, spec.name): spec for spec in unique if spec.name}
        kept = {s.id: key for key, s in before.items() if key not in named}
        named |= {kept[spec.id]: spec for spec in unique if not spec.name and spec.id in kept}

        def is_taken(project: str, name: str) -> bool:
            key = project, name
            return key in named or (key in self.schedules and key not in before)

        for spec in unique:
            if not spec.name and spec.id not in kept:
                named[spec.project, free_name(spec, is_taken)] = spec
        return named

    def _row(self, spec: ScheduleSpec, key: Key, *, in_code: bool) -> Schedule:
        """Make a row that keeps the pause, and if it can the next tick, of the one of that name."""
        old = self.schedules.get(key)
        has_same_times = old is not None and (old.cron, old.tz) == (spec.cron, spec.tz)
        return Schedule(
            spec.id,
            *key,
            flow=spec.flow,
            cron=spec.cron,
            tz=spec.tz,
            params=spec.params,
            catch_up=str(spec.catch_up),
            expect_every=spec.expect_every,
            in_code=int(in_code),
            paused=old.paused if old else 0,
            next_at=old.next_at if old and has_same_times else UNPLANNED,
            ticking_since=old.ticking_since if old and has_same_times else UNPLANNED,
        )

    def _save(self, sql: Sql, rows: list[Schedule], now: float) -> None:
        """Store the rows in place of those with their names, and plan those that need it."""
        unplanned = [s for s in rows if s.next_at == UNPLANNED and not s.paused]
        ticking = [s for s in _with_next_ticks(unplanned, now) if s.next_at != UNPLANNED]
        planned = {s.key: s for s in rows} | {s.key: replace(s, ticking_since=now) for s in ticking}
        changed = [s for key, s in planned.items() if s != self.schedules.get(key)]
        replaced = [self.schedules[s.key] for s in changed if s.key in self.schedules]
        schedules.remove(sql, replaced)
        schedules.add(sql, changed)
        for old in replaced:
            if old.flow != planned[old.key].flow:
                self._expectations.expect(sql, _subject(old), None, now)
        for schedule in changed:
            self._index(schedule)
            self._expectations.expect(sql, _subject(schedule), schedule.expect_every, now)

    def _bring_forward(self, sql: Sql, which: Iterable[Schedule], now: float) -> None:
        """Plan anew those whose next tick was worked out by a clock that was ahead."""
        distant = [s for s in which if s.next_at > now + _SKEW]
        sooner = _with_next_ticks(distant, now + _SKEW)
        early = [new for old, new in zip(distant, sooner, strict=True) if new.next_at < old.next_at]
        for schedule in early:
            # Ticks that the wrong clock has fired must come again at their real time.
            ticks.forget_after(sql, *schedule.key, now + _SKEW)
        self._advance(sql, early, now)

    def _advance(self, sql: Sql, which: list[Schedule], now: float) -> None:
        planned = _with_next_ticks(which, now)
        schedules.save_next_ticks(sql, planned)
        for schedule in planned:
            self._index(schedule)

    def _index(self, schedule: Schedule) -> None:
        key = schedule.key
        self.schedules[key] = schedule
        self._unserved.discard(key)
        self._due.discard(key)
        if schedule.next_at != UNPLANNED:
            self._due.put((schedule.next_at, key))


def _subject(schedule: Schedule) -> tuple[str, str, str]:
    return schedule.project, schedule.flow, schedule.name


def _with_next_ticks(which: list[Schedule], after: float) -> list[Schedule]:
    times = {when: cron.next_tick(*when, after) for when in {(s.cron, s.tz) for s in which}}
    return [replace(s, next_at=times[s.cron, s.tz] or UNPLANNED) for s in which]

"""Schedules, and when each is next due."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from giveway.common.catalog import ScheduleSpec
from giveway.common.errors import NotFound, unknown
from giveway.store.database import Sql
from giveway.store.queries import insert, matching, select

UNPLANNED = 0.0  # This is `next_at` while a schedule is paused, or before a worker declares it.


class Schedule(Struct, frozen=True, gc=False):
    id: str
    project: str
    name: str
    flow: str
    cron: str
    tz: str
    params: str
    catch_up: str
    expect_every: float | None
    in_code: int
    paused: int
    next_at: float
    ticking_since: float  # From then on its times have held, with no pause. It may be UNPLANNED.

    @property
    def key(self) -> tuple[str, str]:
        return self.project, self.name

    @property
    def awaits_worker(self) -> bool:
        """Return whether a client has listed it from its code, and nothing more has happened."""
        return bool(self.in_code) and not self.paused and self.next_at == UNPLANNED


def every(sql: Sql, project: str | None = None, flow: str | None = None) -> list[Schedule]:
    where, params = matching({"project": project, "flow": flow})
    found = select(sql, Schedule, f"giveway_schedules WHERE {where}", params)
    return sorted(found, key=lambda schedule: schedule.key)


def named(sql: Sql, name: str, project: str | None = None) -> list[Schedule]:
    where, params = matching({"project": project, "name": name})
    return select(sql, Schedule, f"giveway_schedules WHERE {where}", params)


def not_found(sql: Sql, project: str, name: str) -> NotFound:
    return unknown("schedule", name, [schedule.name for schedule in every(sql, project)])


def add(sql: Sql, schedules: Iterable[Schedule]) -> None:
    sql.run_many(insert("giveway_schedules", Schedule.__struct_fields__), map(astuple, schedules))


def save_next_ticks(sql: Sql, schedules: Iterable[Schedule]) -> None:
    statement = "UPDATE giveway_schedules SET next_at = ? WHERE id = ?"
    sql.run_many(statement, [(s.next_at, s.id) for s in schedules])


def remove(sql: Sql, schedules: Iterable[Schedule]) -> None:
    sql.run_many("DELETE FROM giveway_schedules WHERE id = ?", [(s.id,) for s in schedules])


def fill_names(sql: Sql) -> None:
    """Name the schedules of formats 1 to 3, which had no names."""
    from giveway.common.schedule_names import free_name

    ids: dict[tuple[str, str], str] = {}
    for row in sql.rows("SELECT project, flow, cron, tz, params, id FROM giveway_schedules"):
        spec = ScheduleSpec(*row)
        ids[spec.project, free_name(spec, lambda *key: key in ids)] = spec.id
    statement = "UPDATE giveway_schedules SET name = ? WHERE id = ?"
    sql.run_many(statement, [(name, its_id) for (_, name), its_id in ids.items()])

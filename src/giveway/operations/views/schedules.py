"""Schedules."""

from functools import partial
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from giveway.common import checks
from giveway.operations.views import projects
from giveway.operations.views.paging import Page, numbered_page
from giveway.operations.views.shapes import MAX_PAGE, Doc, Time, stored_value, view_of
from giveway.store import catalog, retired_flows, schedules
from giveway.store.database import Sql


class Schedule(TypedDict):
    project: str
    name: str
    flow: str
    cron: str
    tz: str
    params: dict[str, Any]
    catch_up: Literal["latest", "all", "none"]
    expect_every: Annotated[float | None, Doc("In seconds.")]
    in_code: Annotated[bool, Doc("Whether code declares it, so that only code can change it.")]
    paused: bool
    flow_paused: bool
    next_tick: Time | None  # It may lie in the past while no worker has the flow.


class Backfill(TypedDict):
    flow: str
    queued: Annotated[list[int], Doc("The ids of the new runs, in the order of their ticks.")]
    skipped: Annotated[int, Doc("How many ticks had a run already.")]
    unsuccessful: Annotated[list[int], Doc("Those earlier runs that failed or were stopped.")]


def every(
    sql: Sql,
    project: str | None = None,
    flow: str | None = None,
    cursor: str | None = None,
    limit: int = MAX_PAGE,
    containing: str = "",
) -> Page[Schedule]:
    """List schedules by name."""
    wanted = None if flow is None else checks.name("flow", flow)
    found = schedules.every(sql, projects.filter_name(sql, project), wanted)
    found = [it for it in found if containing.casefold() in it.name.casefold()]
    return numbered_page(found, cursor, limit, partial(_views, sql))


def most_overdue(sql: Sql, project: str, flow: str, limit: int) -> list[Schedule]:
    """Return the flow's schedules whose next tick is earliest, and then the paused ones."""
    found = schedules.every(sql, project, flow)
    found.sort(key=lambda it: (it.next_at == schedules.UNPLANNED, it.next_at))
    return _views(sql, found[:limit])


def exists(sql: Sql, project: str, name: str) -> bool:
    return bool(schedules.named(sql, name, project))


def get(sql: Sql, project: str, name: str) -> Schedule:
    found = schedules.named(sql, checks.name("A schedule's name", name), project)
    if not found:
        raise schedules.not_found(sql, project, name)
    return _views(sql, found)[0]


def _views(sql: Sql, rows: list[schedules.Schedule]) -> list[Schedule]:
    held = {name for name, flow in catalog.flows(sql).items() if flow.held}
    retired = retired_flows.every(sql)
    return [
        _view(row, (row.project, row.flow) in held, (row.project, row.flow) in retired)
        for row in rows
    ]


def _view(row: schedules.Schedule, is_held: bool, is_retired: bool) -> Schedule:
    has_tick = not (is_held or is_retired or row.next_at == schedules.UNPLANNED)
    return view_of(
        Schedule,
        row,
        params=stored_value(row.params),
        in_code=bool(row.in_code),
        paused=bool(row.paused),
        flow_paused=is_held,
        next_tick=row.next_at if has_tick else None,
    )

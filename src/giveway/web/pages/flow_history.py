"""A flow's history: the section of its page, and the runs that failed with one kind of error."""

from functools import partial

from fastapi import APIRouter, Response

from giveway.operations.views import Snapshot, flows, runs, schedules, ticks
from giveway.operations.views.flow_history import FlowHistory
from giveway.operations.views.paging import numbered_page
from giveway.operations.views.shapes import PAGE, TemplateData, View
from giveway.web.pictures import history as charts
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_ERRORS, _SCHEDULES, _TICKS = 5, 5, 30


@router.get("/flows/{flow_id}/errors")
def list_errors(visit: Visiting, flow_id: int) -> Response:
    """List the kinds of error, or with a `kind` the runs that have it."""
    wanted, cursor = visit.asked("kind"), visit.asked("cursor")
    with visit.context.client.reading() as sql:
        project, name = flows.names_of(sql, flow_id)
        history = FlowHistory(sql, project, name)
        kinds = history.error_kinds()
        kind = next((it for it in kinds if it.id == wanted), None)
        failed = kind and numbered_page(kind.run_ids, cursor, PAGE, partial(runs.summaries, sql))
    return visit.page(
        "errors.html",
        flow={"id": flow_id, "project": project, "name": name},
        history=history,
        kinds=None if wanted else numbered_page(kinds, cursor, PAGE, list),
        kind=kind,
        failed=failed,
    )


def section(visit: Visit, flow: View) -> TemplateData:
    names = flow["project"], flow["name"]
    with visit.context.client.reading() as sql:
        history = FlowHistory(sql, *names)
        overdue = ticks.overdue_successes(sql, *names)
        its_schedules = _with_ticks(sql, flow, visit.context.client.now())
    periods, kinds = history.periods(), history.error_kinds()
    return {
        "runs": history,
        "summary": history.summary(),
        "periods": periods,
        "outcomes": periods and charts.outcomes(periods),
        "took": periods and charts.times(periods, "took"),
        "queued": periods and charts.times(periods, "queued"),
        "errors": kinds[:_ERRORS],
        "error_count": len(kinds),
        "overdue": overdue[:_SCHEDULES],
        "overdue_count": len(overdue),
        "schedules": its_schedules,
    }


def _with_ticks(sql: Snapshot, flow: View, now: float) -> list[TemplateData]:
    if not flow["schedules"]:
        return []
    found = schedules.most_overdue(sql, flow["project"], flow["name"], _SCHEDULES)
    found.sort(key=lambda schedule: schedule["name"])
    return [ticks.with_latest(sql, it, now, _TICKS) for it in found]

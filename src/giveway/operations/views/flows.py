"""Flows and their statuses."""

from giveway.common.errors import NotFound, unknown
from giveway.common.status import FlowStatus
from giveway.operations.views import projects, runs
from giveway.operations.views.shapes import (
    MAX_PAGE,
    PAGE,
    View,
    moment,
    numbered_page,
    page,
    position,
    stored_value,
)
from giveway.store import catalog, listings, schedules
from giveway.store.catalog import StoredFlow
from giveway.store.database import Sql

_STATUSES = {
    (False, False): FlowStatus.IDLE,
    (False, True): FlowStatus.QUEUED,
    (True, False): FlowStatus.RUNNING,
    (True, True): FlowStatus.RUNNING_AND_QUEUED,
}


def every(
    sql: Sql,
    project: str | None = None,
    cursor: str | None = None,
    limit: int = MAX_PAGE,
    containing: str = "",
) -> View:
    wanted = None if project is None else projects.find(sql, project).name
    flows = [flow for name, flow in sorted(catalog.flows(sql).items()) if wanted in (None, name[0])]
    flows = [flow for flow in flows if containing.casefold() in flow.spec.name.casefold()]
    shown, following = numbered_page(flows, cursor, limit)
    return {"items": _present(sql, shown), "next": following}


def get(sql: Sql, project: str, name: str) -> View:
    flow = find(sql, project, name)
    names = flow.spec.project, name
    ticks = schedules.soonest(sql).get(names, (0, None))
    return _view(flow, *listings.count_live_of_flow(sql, *names), *ticks)


def queue_entries(
    sql: Sql, project: str, name: str, cursor: str | None = None, limit: int = PAGE
) -> View:
    """The flow's live runs. One that has begun is `dispatched`."""
    flow, start = find(sql, project, name), position(cursor)
    found = listings.live_of_flow(sql, flow.spec.project, name, start, limit + 1)
    rows, following = page(found, limit, lambda _: start + limit)
    entries = [
        {
            "flow_id": flow.id,
            "flow_execution_id": row.id,
            "jdm_info": stored_value(row.jdm_info),
            "dispatched": row.began_at is not None,
            "queued_by_user_id": row.queued_by_user_id,
            "queued_by_text": row.queued_by_text,
            "created_at": moment(row.created_at),
            "updated_at": moment(row.updated_at),
        }
        for row in rows
    ]
    return {"items": entries, "next": following}


def outcomes(sql: Sql, project: str, name: str, limit: int) -> list[View]:
    """How its latest runs ended, the oldest first."""
    rows = reversed(listings.last_ended(sql, project, name, limit))
    return [{"id": run, "status": status, "ended_at": moment(at)} for run, status, at in rows]


def next_runs(sql: Sql, project: str, name: str, limit: int) -> list[View]:
    """A glance at its going runs, and then at those that are first in line."""
    return runs.glance(sql, listings.live_ids_of_flow(sql, project, name, 0, limit))


def known_names(sql: Sql, project: str | None = None) -> tuple[list[str], list[str]]:
    """Of flows, and of queues."""
    flows, queues = (
        sorted({name for its, name in known if project in (None, its)})
        for known in (catalog.flows(sql), catalog.queues(sql))
    )
    return flows, queues


def names_of(sql: Sql, flow_id: int) -> tuple[str, str]:
    """Its project's and its own."""
    for names, flow in catalog.flows(sql).items():
        if flow.id == flow_id:
            return names
    raise NotFound(f"There is no flow {flow_id}.")


def find(sql: Sql, project: str, name: str) -> StoredFlow:
    wanted, known = projects.find(sql, project).name, catalog.flows(sql)
    if (wanted, name) not in known:
        raise unknown("flow", name, (its_name for its, its_name in known if its == wanted))
    return known[wanted, name]


def _present(sql: Sql, flows: list[StoredFlow]) -> list[View]:
    counts, ticks = listings.live_counts(sql, "flow"), schedules.soonest(sql)
    names = [(flow.spec.project, flow.spec.name) for flow in flows]
    return [
        _view(flow, *counts.get(name, (0, 0)), *ticks.get(name, (0, None)))
        for name, flow in zip(names, flows, strict=True)
    ]


def _view(flow: StoredFlow, going: int, queued: int, scheduled: int, tick: float | None) -> View:
    spec = flow.spec
    return {
        "id": flow.id,
        "project": spec.project,
        "name": spec.name,
        "status": _STATUSES[going > 0, queued > 0],
        "going_count": going,
        "queued_count": queued,
        "paused": flow.held,
        "queue": spec.queue or spec.name,
        "key": spec.key,
        "priority": spec.priority,
        "on_busy": spec.on_busy,
        "version": spec.version,
        "summary": spec.summary,
        "schedules": scheduled,
        "next_tick": None if flow.held else moment(tick),
        "jdm": stored_value(flow.jdm),
        "import_error": flow.import_error,
    }

"""Flows and their statuses."""

from giveway.common.errors import unknown
from giveway.common.status import FlowStatus
from giveway.operations.views import projects
from giveway.operations.views.shapes import MAX_PAGE, View, page, place
from giveway.store import catalog, listings
from giveway.store.catalog import StoredFlow
from giveway.store.database import Sql

_STATUSES = {
    (False, False): FlowStatus.IDLE,
    (False, True): FlowStatus.QUEUED,
    (True, False): FlowStatus.RUNNING,
    (True, True): FlowStatus.RUNNING_AND_QUEUED,
}


def every(
    sql: Sql, project: str | None = None, cursor: str | None = None, limit: int = MAX_PAGE
) -> View:
    wanted = None if project is None else projects.find(sql, project).name
    flows = [flow for name, flow in sorted(catalog.flows(sql).items()) if wanted in (None, name[0])]
    start = (place(cursor) or [0])[0]
    shown, following = page(flows[start : start + limit + 1], limit, lambda _: start + limit)
    counts = listings.live_counts(sql, "flow")
    return {"items": [_view(flow, counts) for flow in shown], "next": following}


def get(sql: Sql, project: str, name: str) -> View:
    return _view(find(sql, project, name), listings.live_counts(sql, "flow"))


def find(sql: Sql, project: str, name: str) -> StoredFlow:
    wanted, known = projects.find(sql, project).name, catalog.flows(sql)
    if (wanted, name) not in known:
        raise unknown("flow", name, (its_name for its, its_name in known if its == wanted))
    return known[wanted, name]


def _view(flow: StoredFlow, counts: dict[tuple[str, str], tuple[int, int]]) -> View:
    spec = flow.spec
    going, queued = counts.get((spec.project, spec.name), (0, 0))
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
        "import_error": flow.import_error,
    }

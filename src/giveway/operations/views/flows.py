"""Flows and their statuses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Annotated, Any

from typing_extensions import TypedDict

from giveway.common.errors import NotFound, unknown
from giveway.common.status import FlowStatus, OnBusy
from giveway.operations.views import projects, runs
from giveway.operations.views.paging import Page, cursor_number, numbered_page, page
from giveway.operations.views.shapes import MAX_PAGE, PAGE, Doc, Time, View, stored_value, view_of
from giveway.store import catalog, listings, retired_flows, schedules, stopping_runs
from giveway.store.catalog import StoredFlow
from giveway.store.database import Sql
from giveway.store.listings import LiveCount

# The key says whether a flow has going runs, and whether it has queued ones.
_STATUSES = {
    (False, False): FlowStatus.IDLE,
    (False, True): FlowStatus.QUEUED,
    (True, False): FlowStatus.RUNNING,
    (True, True): FlowStatus.RUNNING_AND_QUEUED,
}


class Flow(TypedDict):
    id: int
    project: str
    name: str
    status: FlowStatus
    going_count: int
    stopping_count: Annotated[int, Doc("Of the going runs, those that are stopping.")]
    queued_count: int
    paused: bool
    retired: Annotated[bool, Doc("Whether it has gone from the workers' code.")]
    queue: str
    key: str | None
    priority: int
    on_busy: OnBusy
    debounce: Annotated[float | None, Doc("In seconds, as is `max_wait`.")]
    max_wait: float | None
    version: str | None
    summary: str
    schedules: int
    next_tick: Time | None
    jdm: Annotated[dict[str, Any] | None, Doc("The mapping that a start has kept.")]
    import_error: str | None


class QueueEntry(TypedDict):
    flow_id: int
    flow_execution_id: Annotated[int, Doc("The id of the run.")]
    jdm_info: dict[str, Any] | None
    dispatched: Annotated[bool, Doc("Whether it has begun.")]
    queued_by_user_id: int | None
    queued_by_text: str | None
    created_at: Time
    updated_at: Time


latest_endings = listings.last_ended
retired_names = retired_flows.every


def every(
    sql: Sql,
    project: str | None = None,
    cursor: str | None = None,
    limit: int = MAX_PAGE,
    containing: str = "",
    *,
    retired: bool = False,
) -> Page[Flow]:
    """List the flows that are in use, or else the retired ones that have no live run."""
    wanted = projects.filter_name(sql, project)
    flows = [flow for name, flow in sorted(catalog.flows(sql).items()) if wanted in (None, name[0])]
    flows = [flow for flow in flows if containing.casefold() in flow.spec.name.casefold()]
    counts = listings.live_counts(sql, "flow")
    gone = retired_flows.every(sql) - counts.keys()
    flows = [flow for flow in flows if ((flow.spec.project, flow.spec.name) in gone) == retired]
    return numbered_page(flows, cursor, limit, partial(_views, sql, counts))


def get(sql: Sql, project: str, name: str) -> Flow:
    flow = find(sql, project, name)
    names = flow.spec.project, name
    return next(_views(sql, {names: listings.count_live_of_flow(sql, *names)}, [flow]))


def queue_entries(
    sql: Sql, project: str, name: str, cursor: str | None = None, limit: int = PAGE
) -> Page[QueueEntry]:
    """List a flow's live runs, the going ones first."""
    flow, start = find(sql, project, name), cursor_number(cursor)
    ids = listings.live_ids_of_flow(sql, flow.spec.project, name, limit + 1, start)
    entries = [
        view_of(
            QueueEntry,
            row,
            flow_id=flow.id,
            flow_execution_id=row.id,
            jdm_info=stored_value(row.jdm_info),
            dispatched=row.began_at is not None,
        )
        for row in listings.runs_by_id(sql, ids)
    ]
    return page(entries, limit, lambda _: start + limit, list)


def next_runs(sql: Sql, project: str, name: str, limit: int) -> Sequence[View]:
    """Return summaries of a flow's going runs, and then of those that are first in line."""
    return runs.summaries(sql, listings.live_ids_of_flow(sql, project, name, limit))


def known_names(sql: Sql, project: str | None = None) -> tuple[list[str], list[str]]:
    """Return the names of the flows, and those of the queues."""
    flows, queues = (
        sorted({name for its, name in known if project in (None, its)})
        for known in (catalog.flows(sql), catalog.queues(sql))
    )
    return flows, queues


def names_of(sql: Sql, flow_id: int) -> tuple[str, str]:
    """Return the name of a flow's project, and its own."""
    for names, flow in catalog.flows(sql).items():
        if flow.id == flow_id:
            return names
    raise NotFound(f"There is no flow {flow_id}.")


def find(sql: Sql, project: str, name: str) -> StoredFlow:
    wanted, known = projects.find(sql, project).name, catalog.flows(sql)
    if (wanted, name) not in known:
        raise unknown("flow", name, (its_name for its, its_name in known if its == wanted))
    return known[wanted, name]


def _views(
    sql: Sql, counts: dict[tuple[str, str], LiveCount], flows: list[StoredFlow]
) -> Iterator[Flow]:
    ticks = defaultdict(list)
    for schedule in schedules.every(sql):
        ticks[schedule.project, schedule.flow].append(schedule.next_at)
    retired, stopping = retired_flows.every(sql), cache(partial(stopping_runs.count_by_flow, sql))
    for flow in flows:
        spec, names = flow.spec, (flow.spec.project, flow.spec.name)
        going, queued = counts.get(names, LiveCount())
        planned = [at for at in ticks[names] if at != schedules.UNPLANNED]
        yield view_of(
            Flow,
            spec,
            id=flow.id,
            status=_STATUSES[going > 0, queued > 0],
            going_count=going,
            stopping_count=going and stopping(spec.project).get(spec.name, 0),
            queued_count=queued,
            retired=names in retired,
            paused=flow.held,
            queue=spec.queue or spec.name,
            schedules=len(ticks[names]),
            next_tick=None if flow.held or names in retired else min(planned, default=None),
            jdm=stored_value(flow.jdm),
            import_error=flow.import_error,
        )

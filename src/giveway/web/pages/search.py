"""Finding runs, and retrying or stopping all that were found."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from giveway import operations
from giveway.common import checks
from giveway.common.errors import InvalidInput, Refused
from giveway.common.status import ENDED, Status
from giveway.common.wording import counted
from giveway.operations.bulk import BulkChange
from giveway.operations.views import flows, runs
from giveway.operations.views.shapes import MAX_PAGE, PAGE, TemplateData, View
from giveway.web import forms, rendering, wording
from giveway.web.id_sets import IdSet
from giveway.web.refusals import Unconfirmed
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_TEXT_FILTERS = ("project", "flow", "queue", "key", "since", "until", "search")
_LIVE = set(Status) - ENDED


@router.get("/runs")
def list_runs(visit: Visiting) -> Response:
    if (wanted := forms.integer("The run's id", visit.asked("id"))) is not None:
        return RedirectResponse(f"{rendering.root(visit.request)}/runs/{wanted}", 303)
    filters, cursor, refusal = _filters(visit), visit.asked("cursor"), None
    newest = visit.context.read(runs.newest_id)
    found: View = {"items": [], "next": None}
    try:
        found = operations.search.page(visit.context, filters, cursor, PAGE, runs.summaries)
    except InvalidInput as error:
        refusal = str(error)  # The page keeps the filters, so that they can be corrected.
    flow_names, queue_names = visit.context.read(flows.known_names, visit.project())
    return visit.page(
        "runs.html",
        422 if refusal else 200,
        runs=found,
        refusal=refusal,
        filters=filters,
        bulk=_bulk_actions(filters, found, None if not (cursor or found["next"]) else newest),
        statuses=list(Status),
        flow_names=flow_names[:MAX_PAGE],
        queue_names=queue_names[:MAX_PAGE],
    )


@router.post("/runs/retry")
def retry_runs(visit: Visiting) -> Response:
    warning = "Each keeps its finished steps, and retries its failed children."
    return _change(visit, operations.bulk.retry, "Retry", warning, "Retried")


@router.post("/runs/stop")
def stop_runs(visit: Visiting) -> Response:
    return _change(visit, operations.bulk.stop, "Stop", "Child runs stop with them.", "Stopped")


def _filters(visit: Visit) -> TemplateData:
    filters: TemplateData = {name: visit.asked(name) for name in _TEXT_FILTERS}
    filters |= {name: forms.integer(name, visit.asked(name)) for name in ("parent_id", "task_id")}
    for name in ("label", "param"):
        filters[name] = [pair for pair in visit.request.query_params.getlist(name) if pair] or None
    status = visit.asked("status")
    return filters | {"status": status and checks.choice("status", status, Status)}


def _bulk_actions(filters: View, found: View, newest: int | None) -> list[View]:
    """Offer what fits the runs found. `newest` is the highest id, if they fill several pages."""
    if not any(value for name, value in filters.items() if name != "project"):
        return []
    status, actions = filters["status"], list[View]()
    retried = Status.STOPPED if status is Status.STOPPED else Status.FAILED
    for verb, word, statuses in (("retry", retried, {retried}), ("stop", "live", _LIVE)):
        ids = [run["id"] for run in found["items"] if run["status"] in statuses]
        if newest is None and ids:
            among, count = IdSet.text(ids), len(ids)
        elif newest is not None and status in (None, *statuses):
            among, count = f"1-{newest}", None
        else:
            continue
        actions.append({"verb": verb, "word": word, "among": among, "count": count})
    return actions


def _change(
    visit: Visit, change: Callable[..., BulkChange], verb: str, warning: str, done: str
) -> Response:
    """Count the runs and ask. Then change those that were counted, as far as they still fit."""
    context, filters = visit.context, _filters(visit)
    if not (confirmed := visit.form.get("confirmed")):
        among = IdSet(visit.form.get("among", ""))
        if not (ids := change(context, filters, among=among, dry_run=True)["run_ids"]):
            raise Refused(f"None of the runs found is left to {verb.lower()}.")
        action = f"{verb} {counted(len(ids), 'run')}"
        raise Unconfirmed(f"{action}? {warning}", action, IdSet.text(ids))
    agreed = IdSet(confirmed)
    result = change(context, filters, among=agreed)
    said = f"{done} {counted(len(result['run_ids']), 'run')}.{agreed.note_on_rest(result['count'])}"
    if refused := result["refused"]:
        first = refused[0]
        reason = wording.unmarked(wording.readable(first["reason"]))
        said += f" Left out {len(refused):,}, such as run {first['run_id']}: {reason}"
    return visit.done(said, f"/runs?{visit.request.url.query}")

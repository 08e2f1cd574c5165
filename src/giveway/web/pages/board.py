"""The board: finding tasks, and dispatching, finishing or cancelling all that were found."""

from collections.abc import Container, Sequence

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from giveway.common.errors import InvalidInput, Refused, unknown
from giveway.common.wording import counted
from giveway.operations import task_bulk
from giveway.operations.task_bulk import Card, Refusals
from giveway.operations.views import columns, flows, projects, runs
from giveway.operations.views.shapes import MAX_PAGE, PAGE, View
from giveway.operations.views.tasks import TaskFilters
from giveway.web import forms, rendering, wording
from giveway.web.id_sets import IdSet
from giveway.web.refusals import Unconfirmed
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_CARDS = 20  # in each column of the whole board


@router.get("/tasks")
def show_board(visit: Visiting) -> Response:
    if (wanted := forms.integer("The task's id", visit.asked("id"))) is not None:
        return RedirectResponse(f"{rendering.root(visit.request)}/tasks/{wanted}", 303)
    project, filters, only = visit.project(), _filters(visit), _column(visit)
    cursor, limit = (visit.asked("cursor"), PAGE) if only else (None, _CARDS)
    shown: View = {}
    refusal = None
    with visit.context.client.reading() as sql:
        newest = columns.last_id(sql)
        try:
            shown = columns.columns(sql, project, filters, only, cursor, limit)
        except InvalidInput as error:
            refusal = str(error)  # The page keeps the filters, so that they can be corrected.
        add_to = projects.filter_name(sql, visit.asked("add_to")) or project or "default"
        names = flows.known_names(sql, add_to)[0][:MAX_PAGE]
    return visit.page(
        "tasks.html",
        422 if refusal else 200,
        columns=shown,
        refusal=refusal,
        open_count=sum(
            it["count"] for name, it in shown.items() if name not in columns.ENDED_LISTS
        ),
        newest=newest,
        lists=columns.LISTS,
        only=only,
        filters=filters,
        project=project,
        add_to=add_to,
        flow_names=names,
    )


@router.post("/tasks/found/dispatch")
def dispatch_tasks(visit: Visiting) -> Response:
    newest, _, ids = visit.form.get("confirmed", "").partition(":")
    if ids:
        # A task that has had a run since the question must not be repeated unasked.
        known = forms.integer("The newest run", newest) or 0
        found = task_bulk.dispatchable(_found(visit, IdSet(ids)))
        found = [task for task in found if (task.run_id or 0) <= known]
        return _report(visit, "Dispatched {}.", found, task_bulk.dispatch(visit.context, found))
    newest = str(visit.context.read(runs.newest_id) or 0)
    shown = _shown(visit)
    reasons = "a live run, no flow, or a plan among these"
    if not (found := task_bulk.dispatchable(shown)):
        raise Refused(f"None of the tasks found can be dispatched. Each has {reasons}.")
    action = f"Dispatch {counted(len(found), 'task')}"
    question = f"{action}?"
    if again := sum(task.run_id is not None for task in found):
        question += f" For {again:,} of them, that repeats what an earlier run has done."
    if others := len(shown) - len(found):
        question += f" This leaves out {others:,} with {reasons}."
    raise Unconfirmed(question, action, f"{newest}:{IdSet.text(task.id for task in found)}")


@router.post("/tasks/found/done")
def finish_tasks(visit: Visiting) -> Response:
    found = _agreed(visit, "Mark {} done", "What waits on them can then go on.")
    return _report(visit, "Marked {} done.", found, task_bulk.mark_done(visit.context, found))


@router.post("/tasks/found/cancel")
def cancel_tasks(visit: Visiting) -> Response:
    warning = "Their plans skip them, and other tasks that need them go on waiting."
    found = _agreed(visit, "Cancel {}", warning)
    return _report(visit, "Cancelled {}.", found, task_bulk.cancel(visit.context, found))


def _filters(visit: Visit) -> TaskFilters:
    text, key = ((visit.asked(name) or "").strip() or None for name in ("search", "key"))
    labels = [label for label in visit.request.query_params.getlist("label") if label.strip()]
    return {"search": text, "key": key, "label": labels or None}


def _column(visit: Visit) -> str | None:
    if (name := visit.asked("column")) is not None and name not in columns.LISTS:
        raise unknown("column", name, columns.LISTS)
    return name


def _found(visit: Visit, among: Container[int]) -> list[Card]:
    """Return those of the tasks that are open and fit the query now."""
    ids = visit.context.read(columns.open_ids, visit.project(), _filters(visit), _column(visit))
    return task_bulk.chosen(visit.context, [task_id for task_id in ids if task_id in among])


def _shown(visit: Visit) -> list[Card]:
    """Return the tasks that the page found, without any that were made after it."""
    if not (found := _found(visit, IdSet(visit.form.get("among", "")))):
        raise Refused("None of the tasks found is still open.")
    return found


def _agreed(visit: Visit, action: str, warning: str) -> list[Card]:
    """Count the tasks and ask. Then return those that were counted, as far as they still fit."""
    if confirmed := visit.form.get("confirmed"):
        return _found(visit, IdSet(confirmed))
    found = _shown(visit)
    action, live = action.format(counted(len(found), "task")), sum(map(task_bulk.is_live, found))
    stops = f"This stops {counted(live, 'live run')}." if live else "None has a live run now."
    raise Unconfirmed(f"{action}? {stops} {warning}", action, IdSet.text(it.id for it in found))


def _report(visit: Visit, done: str, found: Sequence[Card], refused: Refusals) -> Response:
    agreed = IdSet(visit.form["confirmed"].rpartition(":")[2])
    said = done.format(counted(len(found) - len(refused), "task")) + agreed.note_on_rest(len(found))
    if refused:
        task_id, reason = min(refused.items())
        said += f" Left out {len(refused):,}, such as task {task_id}: {wording.unmarked(reason)}"
    return visit.done(said, f"/tasks?{visit.request.url.query}")

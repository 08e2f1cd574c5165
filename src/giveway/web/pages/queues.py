"""The home page: what needs a person, and then each queue slot by slot."""

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.status import Status
from giveway.common.wording import counted
from giveway.operations.views import board, queues, runs
from giveway.operations.views.paging import cursor_number
from giveway.operations.views.shapes import PAGE, View
from giveway.web import forms
from giveway.web.pages import files
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_QUEUES, _RUNS_OF_EACH, _NEEDING = 12, 5, 5


@router.get("/")
@router.get("/queues")
def list_queues(visit: Visiting) -> Response:
    """Show the queues, or with a `name` that one at length."""
    context, project, only = visit.context, visit.project(), visit.asked("name")
    start = cursor_number(visit.asked("cursor"))
    lenders = operations.workers.lenders(context)
    with context.client.reading() as sql:
        listing = queues.QueueOverview(sql)
        if only:
            name = listing.find(project or "default", only)
            shown = [listing.by_slot(name, lenders, PAGE, start)]
            total, step, needing = shown[0]["queued_count"], PAGE, []
        else:
            names = listing.busy_first(project)
            total, step = len(names), _QUEUES
            shown = [listing.by_slot(it, lenders, _RUNS_OF_EACH) for it in names[start:][:step]]
            found = runs.search(sql, {"project": project}, [Status.NEEDS_YOU], None, _NEEDING)
            needing = found["items"][::-1]
    for run in needing:
        files.add_to_question(visit, run, with_diffs=False)
        if run["question"] is None:
            run["why"] = operations.runs.why(context, run["id"])
            run["culprit"] = culprit(visit, run["why"])
    for queue in shown:
        queue["why"] = _why_the_line_stands(visit, queue)
    return visit.page(
        "queues.html",
        queues=shown,
        only=only,
        project=project,
        needing_runs=needing,
        earlier=max(start - step, 0) if start else None,
        later=start + step if start + step < total else None,
        done_counted=queues.COUNTED,
    )


@router.post("/queues/slots")
def set_slots(visit: Visiting) -> Response:
    form, name = visit.form, visit.form.get("name", "")
    count = forms.integer("Slots", form.get("slots"))
    project = operations.lookup.project(visit.context, form.get("project", ""))
    operations.projects.set_slots(visit.context, project, name, count)
    queue = visit.context.read(queues.get, project, name, 0)
    said = f"Queue {queue['name']} has {counted(queue['slots'], 'slot')}."
    return visit.done(said, "/queues")


def culprit(visit: Visit, why: View) -> View | None:
    """Return the task at the end of a chain, if a person must deal with it."""
    last = why["chain"][-1]
    if last["run_id"] is not None:
        return None
    return next(iter(visit.context.read(board.cards, [last["task_id"]])), None)


def _why_the_line_stands(visit: Visit, queue: View) -> str | None:
    """Explain a queue whose line waits although not all its slots execute."""
    if not queue["queued"] or 0 < queue["slots"] <= queue["executing_count"]:
        return None
    why = operations.runs.why(visit.context, queue["queued"][0]["id"])
    return why["chain"][0]["text"] if why["status"] == Status.QUEUED else None

"""One run, with why it waits, and steering it."""

from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from giveway import operations
from giveway.common.errors import InvalidInput
from giveway.common.status import Status
from giveway.operations import users
from giveway.operations.views import Snapshot, board, flows, history, queues, runs, signals
from giveway.operations.views.paging import pages
from giveway.operations.views.shapes import PAGE, TemplateData, View
from giveway.web import forms, rendering, wording
from giveway.web.pages import files, run_sections
from giveway.web.pages.queues import culprit
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_VALUE, _STEP_VALUE, _LOG_LINE = 20_000, 4_000, 2_000  # characters shown
_CHILDREN, _STEPS, _EVENTS, _LOG_LINES = 25, 30, 30, 200
_CHAIN_ENDS = 5  # links shown at each end of a long chain


@router.get("/runs/{run_id}")
def show_run(visit: Visiting, run_id: int) -> Response:
    context = visit.context
    with context.client.reading() as sql:
        run = runs.summary(sql, run_id, _VALUE)
        children = runs.search(sql, {"parent_id": run_id}, (), visit.asked("children"), _CHILDREN)
        steps = history.last_steps(sql, run_id, visit.asked("steps"), _STEPS, _STEP_VALUE)
        parts = {
            "flow": flows.find(sql, run["project"], run["flow"]),
            "task": _task(sql, run["task_id"]) if run["task_id"] else None,
            "child_counts": runs.child_counts(sql, [run_id]).get(run_id),
            "queued_by_user": users.name_of(sql, run["queued_by_user_id"]),
            "events": history.last_events(sql, run_id, visit.asked("events"), _EVENTS),
            "logs": history.last_logs(sql, run_id, visit.asked("logs"), _LOG_LINES, _LOG_LINE),
            **run_sections.read(visit, sql, run, steps),
        }
    is_going = run["began_at"] is not None and run["ended_at"] is None
    loans = operations.workers.lenders(context) if is_going else {}
    run["lender"] = loans.get(run_id)
    run["borrower"] = next((other for other, lender in loans.items() if lender == run_id), None)
    why = None if run["ended_at"] else explanation(visit, run_id)
    files.add_to_questions(visit, run, why)
    return visit.page("run.html", run=run, why=why, children=children, steps=steps, **parts)


@router.get("/runs/{run_id}/log.txt")
def whole_log(visit: Visiting, run_id: int) -> Response:
    visit.context.read(runs.row_of, run_id)
    found = pages(partial(visit.context.read, history.logs, run_id))
    texts = ("".join(f"{line['at']} {line['text']}\n" for line in page) for page in found)
    return StreamingResponse(texts, headers=rendering.HEADERS, media_type="text/plain")


@router.get("/runs/{run_id}/details.txt")
def whole_details(visit: Visiting, run_id: int) -> Response:
    question = operations.runs.open_question(visit.context, run_id, visit.asked("question"))
    return PlainTextResponse(question["details"] or "", headers=rendering.HEADERS)


@router.post("/runs/{run_id}/stop")
def stop_run(visit: Visiting, run_id: int) -> Response:
    was_live = operations.runs.stop(visit.context, run_id, "force" in visit.form)
    return _report_status(visit, run_id, "" if was_live else "Nothing was stopped. ")


@router.post("/runs/{run_id}/retry")
def retry_run(visit: Visiting, run_id: int) -> Response:
    step = visit.form.get("from_step") or None
    fresh, latest = "fresh" in visit.form, "latest" in visit.form
    is_live = latest and visit.context.read(runs.row_of, run_id).ended_at is None
    operations.runs.retry(visit.context, run_id, fresh, step, latest)
    return _report_status(
        visit, run_id, "Moved to the latest version. " if is_live else "Retried. "
    )


@router.post("/runs/{run_id}/bump")
def bump_run(visit: Visiting, run_id: int) -> Response:
    operations.runs.bump(visit.context, run_id, "now" in visit.form)
    return visit.done(operations.runs.after_bump(visit.context, run_id), f"/runs/{run_id}")


@router.post("/runs/{run_id}/answer")
def answer_run(visit: Visiting, run_id: int) -> Response:
    """Answer the question that the form names, and never one that was asked after it."""
    context, which = visit.context, visit.form.get("question", "")
    question = operations.runs.open_question(context, run_id, which)
    value = forms.answer(question["schema"], visit.form)
    try:
        answered = operations.runs.answer(context, run_id, value, which)
    except InvalidInput:
        # A flow that refuses an answer asks again, and the form is sent back for that question.
        again = operations.runs.open_question(context, run_id)
        if all(again[part] == question[part] for part in ("question", "details", "schema")):
            visit.form["question"] = again["id"]
        raise
    rest = "" if answered.is_taken else " Its flow has yet to check it, and may ask again."
    return visit.done(f"Run {run_id} has your answer.{rest}", f"/runs/{run_id}")


def explanation(visit: Visit, run_id: int) -> View:
    """Return why the run has not ended, with what it takes to offer the remedy."""
    why = dict(operations.runs.why(visit.context, run_id))
    chain, cause_id = why["chain"], why["chain"][-1]["run_id"]
    why["left_out"] = max(len(chain) - 2 * _CHAIN_ENDS, 0)
    if why["left_out"]:
        why["chain"] = [*chain[:_CHAIN_ENDS], None, *chain[-_CHAIN_ENDS:]]
    why["task"], why["run"], why["flow"] = culprit(visit, why), None, None
    if cause_id is not None:
        with visit.context.client.reading() as sql:
            why["run"] = run = runs.summary(sql, cause_id, 300)
            why["signals"] = signals.awaited_by(sql, cause_id)
            why["flow"] = flows.find(sql, run["project"], run["flow"])
    why["crowded"] = _crowded(visit, run_id, why["gate"], chain) if why["gate"] else None
    return why


def _crowded(visit: Visit, run_id: int, gate: str, chain: list[View]) -> View:
    """Return a run that lacks room, the run in its way, and the slots that would make room."""
    ahead = [link["run_id"] for link in chain[1:2] if link["run_id"]]
    lenders = operations.workers.lenders(visit.context) if gate == "queue" else {}
    with visit.context.client.reading() as sql:
        run, *holders = runs.summaries(sql, [run_id, *ahead], 0)
        slots = queues.slots_for_one_more(sql, (run["project"], run["queue"]), lenders)
    return {"run": run, "holders": holders, "slots": slots}


def _task(sql: Snapshot, task_id: int) -> TemplateData:
    """Return a task's card, with the tasks that it needs and their latest runs."""
    needed = board.related(sql, task_id, needed=True, limit=PAGE)
    latest = runs.summaries(sql, [card["run_id"] for card in needed["items"] if card["run_id"]])
    [card] = board.cards(sql, [task_id])
    return card | {"needed": needed, "needed_runs": {run["id"]: run for run in latest}}


def _report_status(visit: Visit, run_id: int, first: str) -> Response:
    run = visit.context.read(runs.summary, run_id, 0)
    status = wording.words(run["status"])
    said = f"{first}Run {run['id']} {'' if run['status'] is Status.NEEDS_YOU else 'is '}{status}."
    return visit.done(said, f"/runs/{run['id']}")

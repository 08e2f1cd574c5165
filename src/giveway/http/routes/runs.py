"""Runs."""

from typing import Annotated

from fastapi import Query

from giveway import operations
from giveway.common.status import Status
from giveway.http import bodies, replies
from giveway.http.access import UserContext, api_router
from giveway.http.bodies import Cursor, IdFilter, Limit
from giveway.http.replies import Json, Page
from giveway.operations import views
from giveway.operations.bulk import BulkChange
from giveway.operations.views.history import Attempt, Event, LogLine, Step
from giveway.operations.views.runs import Run
from giveway.operations.views.shapes import PAGE

router = api_router("Runs")

Pairs = Annotated[list[str] | None, Query(description="`name=value`. Repeat it for several.")]
Moment = Annotated[str | None, Query(description="`2h` ago, a date, or an ISO time.")]


@router.get("/runs", response_model=Page[Run])
def list_runs(
    context: UserContext,
    project: str | None = None,
    flow: str | None = None,
    queue: str | None = None,
    status: Annotated[list[Status] | None, Query(description="Repeat it for several.")] = None,
    parent_id: IdFilter = None,
    task_id: IdFilter = None,
    key: str | None = None,
    label: Pairs = None,
    param: Pairs = None,
    since: Moment = None,
    until: Moment = None,
    search: Annotated[
        str | None, Query(description="Text in a key, label, parameter or error, in any case.")
    ] = None,
    cursor: Cursor = None,
    limit: Limit = PAGE,
) -> Json:
    """The newest first. `since` and `until` go by `created_at`."""
    filters: dict[str, object] = {"project": project, "flow": flow, "queue": queue, "key": key}
    filters |= {"status": status, "parent_id": parent_id, "task_id": task_id, "label": label}
    filters |= {"param": param, "since": since, "until": until, "search": search}
    return Json(operations.search.page(context, filters, cursor, limit, views.runs.in_full))


@router.post("/runs/stop", response_model=BulkChange)
def stop_runs(context: UserContext, body: bodies.StopRuns) -> Json:
    """Stops the live runs that fit, and their attached children."""
    return Json(operations.bulk.stop(context, body.filters(), body.force, dry_run=body.dry_run))


@router.post("/runs/retry", response_model=BulkChange)
def retry_runs(context: UserContext, body: bodies.RetryRuns) -> Json:
    """Retries the topmost failed runs that fit, which retry their children."""
    how = body.fresh, body.from_step, body.latest
    return Json(operations.bulk.retry(context, body.filters(), *how, dry_run=body.dry_run))


@router.get("/runs/{run_id}", response_model=Run)
def get_run(context: UserContext, run_id: int) -> Json:
    return Json(context.read(views.runs.get, run_id))


@router.get("/runs/{run_id}/attempts", response_model=Page[Attempt])
def list_attempts(
    context: UserContext, run_id: int, cursor: Cursor = None, limit: Limit = PAGE
) -> Json:
    """Each attempt and retry, the oldest first. The last is the run as it is now."""
    return Json(context.read(views.history.attempts, run_id, cursor, limit))


@router.get("/runs/{run_id}/events", response_model=Page[Event])
def list_events(
    context: UserContext, run_id: int, cursor: Cursor = None, limit: Limit = PAGE
) -> Json:
    return Json(context.read(views.history.events, run_id, cursor, limit))


@router.get("/runs/{run_id}/steps", response_model=Page[Step])
def list_steps(
    context: UserContext, run_id: int, cursor: Cursor = None, limit: Limit = PAGE
) -> Json:
    return Json(context.read(views.history.steps, run_id, cursor, limit))


@router.get("/runs/{run_id}/logs", response_model=Page[LogLine])
def list_logs(
    context: UserContext, run_id: int, cursor: Cursor = None, limit: Limit = PAGE
) -> Json:
    return Json(context.read(views.history.logs, run_id, cursor, limit))


@router.get("/runs/{run_id}/why", response_model=replies.Why)
def explain_run(context: UserContext, run_id: int) -> Json:
    """Why it has not ended: the chain from it down to the cause."""
    return Json(operations.runs.why(context, run_id))


@router.post("/runs/{run_id}/stop", response_model=Run)
def stop_run(context: UserContext, run_id: int, body: bodies.Stop | None = None) -> Json:
    """Stops it and its attached children. A run that has ended stays as it is."""
    operations.runs.stop(context, run_id, bool(body and body.force))
    return Json(context.read(views.runs.get, run_id))


@router.post("/runs/{run_id}/retry", response_model=Run)
def retry_run(context: UserContext, run_id: int, body: bodies.Retry | None = None) -> Json:
    """Queues it again under the same id, keeping the steps and children that are done."""
    operations.runs.retry(context, run_id, **(body.given() if body else {}))
    return Json(context.read(views.runs.get, run_id))


@router.post("/runs/{run_id}/answer", response_model=Run)
def answer_run(context: UserContext, run_id: int, body: bodies.Answer) -> Json:
    """Needs the `role` of the open question: operator, unless the flow names another."""
    operations.runs.answer(context, run_id, body.value, body.question)
    return Json(context.read(views.runs.get, run_id))


@router.post("/runs/{run_id}/bump", response_model=Run)
def bump_run(context: UserContext, run_id: int, body: bodies.Bump | None = None) -> Json:
    """Moves a queued run to the front of its queue."""
    operations.runs.bump(context, run_id, bool(body and body.now))
    return Json(context.read(views.runs.get, run_id))

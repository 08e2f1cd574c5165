"""Flows: looking at them, starting and stopping them."""

from typing import Any

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from giveway import operations
from giveway.http import bodies
from giveway.http.access import UserContext, api_router, shared_reads
from giveway.http.bodies import Cursor, FlowName, Limit, ProjectName
from giveway.http.replies import Json, Page
from giveway.operations import lookup, views
from giveway.operations.views.flows import Flow, QueueEntry
from giveway.operations.views.runs import Run
from giveway.operations.views.shapes import MAX_PAGE, PAGE

router = api_router("Flows")

_FLOW = "/projects/{project}/flows/{flow}"


@router.get("/flows", response_model=Page[Flow])
def list_all_flows(context: UserContext, cursor: Cursor = None, limit: Limit = MAX_PAGE) -> Json:
    return Json(context.read(views.flows.every, None, cursor, limit))


@router.get("/projects/{project}/flows", response_model=Page[Flow])
def list_flows(
    context: UserContext, project: ProjectName, cursor: Cursor = None, limit: Limit = MAX_PAGE
) -> Json:
    return Json(context.read(views.flows.every, project, cursor, limit))


@router.get(_FLOW, response_model=Flow)
def get_flow(context: UserContext, project: ProjectName, flow: FlowName) -> Json:
    return Json(context.read(views.flows.get, *lookup.flow(context, project, flow, or_id=True)))


@router.get(f"{_FLOW}/queue", response_model=Page[QueueEntry])
def list_queue_entries(
    context: UserContext,
    project: ProjectName,
    flow: FlowName,
    cursor: Cursor = None,
    limit: Limit = PAGE,
) -> Json:
    """The flow's going and queued runs."""
    names = lookup.flow(context, project, flow, or_id=True)
    return Json(context.read(views.flows.queue_entries, *names, cursor, limit))


@router.post(f"{_FLOW}/start", response_model=Run)
async def start_flow(
    request: Request,
    context: UserContext,
    project: ProjectName,
    flow: FlowName,
    body: bodies.Start | None = None,
) -> Json:
    """Queues a run, whether or not the flow is going."""
    options: Any = body.given() if body else {}
    params = options.pop("params", None) or {}
    options["queued_by"] = options.pop("queued_by_text", None)

    def start() -> int:
        names = lookup.flow(context, project, flow, or_id=True)
        return operations.flows.start(context, *names, params, options)

    def read(run_ids: list[int]) -> dict[int, Run]:
        return context.read(views.runs.several, run_ids)

    run_id = await run_in_threadpool(start)
    return Json((await shared_reads(request).join("started", run_id, read))[run_id])


@router.post(f"{_FLOW}/stop", response_model=Flow)
def stop_flow(
    context: UserContext, project: ProjectName, flow: FlowName, body: bodies.Stop | None = None
) -> Json:
    """Stops its going runs and takes its queued runs out of the queue, in one step."""
    names = lookup.flow(context, project, flow, or_id=True)
    operations.flows.stop(context, *names, bool(body and body.force))
    return Json(context.read(views.flows.get, *names))


@router.post(f"{_FLOW}/pause", response_model=Flow)
def pause_flow(context: UserContext, project: ProjectName, flow: FlowName) -> Json:
    """Its queued runs stay queued, and its going runs go on."""
    names = lookup.flow(context, project, flow, or_id=True)
    operations.flows.set_paused(context, *names, True)
    return Json(context.read(views.flows.get, *names))


@router.post(f"{_FLOW}/resume", response_model=Flow)
def resume_flow(context: UserContext, project: ProjectName, flow: FlowName) -> Json:
    names = lookup.flow(context, project, flow, or_id=True)
    operations.flows.set_paused(context, *names, False)
    return Json(context.read(views.flows.get, *names))


@router.delete(f"{_FLOW}/jdm", response_model=Flow)
def forget_mapping(context: UserContext, project: ProjectName, flow: FlowName) -> Json:
    """Removes its kept mapping. Runs that have begun keep theirs."""
    names = lookup.flow(context, project, flow, or_id=True)
    operations.flows.forget_mapping(context, *names)
    return Json(context.read(views.flows.get, *names))

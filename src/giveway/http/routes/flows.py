"""Flows: looking at them, starting and stopping them."""

from typing import Any

from giveway.http import bodies, replies
from giveway.http.access import Caller, Serving, api_router
from giveway.http.bodies import Cursor, FlowName, Limit, ProjectName
from giveway.http.replies import Json, Page
from giveway.operations.views import flows
from giveway.operations.views.shapes import MAX_PAGE, PAGE

router = api_router("Flows")

_FLOW = "/projects/{project}/flows/{flow}"


@router.get("/flows", response_model=Page[replies.Flow])
def list_all_flows(service: Serving, cursor: Cursor = None, limit: Limit = MAX_PAGE) -> Json:
    return Json(service.read(flows.every, None, cursor, limit))


@router.get("/projects/{project}/flows", response_model=Page[replies.Flow])
def list_flows(
    service: Serving,
    project: ProjectName,
    cursor: Cursor = None,
    limit: Limit = MAX_PAGE,
) -> Json:
    return Json(service.read(flows.every, project, cursor, limit))


@router.get(_FLOW, response_model=replies.Flow)
def get_flow(service: Serving, project: ProjectName, flow: FlowName) -> Json:
    return Json(service.read(flows.get, *service.flow_named(project, flow)))


@router.get(f"{_FLOW}/queue", response_model=Page[replies.QueueEntry])
def list_queue_entries(
    service: Serving,
    project: ProjectName,
    flow: FlowName,
    cursor: Cursor = None,
    limit: Limit = PAGE,
) -> Json:
    """The flow's going and queued runs."""
    names = service.flow_named(project, flow)
    return Json(service.read(flows.queue_entries, *names, cursor, limit))


@router.post(f"{_FLOW}/start", response_model=replies.Run)
def start_flow(
    who: Caller,
    service: Serving,
    project: ProjectName,
    flow: FlowName,
    body: bodies.Start | None = None,
) -> Json:
    """Queues a run, whether or not the flow is going."""
    options: Any = body.given() if body else {}
    params = options.pop("params", None) or {}
    options["queued_by"] = options.pop("queued_by_text", None)
    return Json(service.start(who, project, flow, params, options))


@router.post(f"{_FLOW}/stop", response_model=replies.Flow)
def stop_flow(
    who: Caller,
    service: Serving,
    project: ProjectName,
    flow: FlowName,
    body: bodies.Stop | None = None,
) -> Json:
    """Stops its going runs and takes its queued runs out of the queue, in one step."""
    return Json(service.stop_flow(who, project, flow, bool(body and body.force)))


@router.post(f"{_FLOW}/pause", response_model=replies.Flow)
def pause_flow(service: Serving, project: ProjectName, flow: FlowName) -> Json:
    """Its queued runs stay queued, and its going runs go on."""
    return Json(service.hold_flow(project, flow, True))


@router.post(f"{_FLOW}/resume", response_model=replies.Flow)
def resume_flow(service: Serving, project: ProjectName, flow: FlowName) -> Json:
    return Json(service.hold_flow(project, flow, False))

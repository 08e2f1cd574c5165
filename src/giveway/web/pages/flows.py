"""Flows: their statuses, and stopping and pausing them."""

from collections.abc import Sequence

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.errors import InvalidInput
from giveway.common.status import ENDED
from giveway.common.wording import compact, counted
from giveway.operations.context import LoadedFlow
from giveway.operations.views import flows, runs
from giveway.operations.views.shapes import PAGE, View
from giveway.web import forms
from giveway.web.pages import flow_history, step_graph
from giveway.web.pages.starting import parameters_like
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_OUTCOMES, _RUNS = 10, 15


@router.get("/flows")
def list_flows(visit: Visiting) -> Response:
    project, wanted, cursor = visit.project(), visit.asked("q"), visit.asked("cursor")
    is_retired = visit.asked("retired") is not None
    with visit.context.client.reading() as sql:
        found: View = flows.every(sql, project, cursor, PAGE, wanted or "", retired=is_retired)
        has_retired = any(project in (None, its) for its, _ in flows.retired_names(sql))
        for flow in found["items"]:
            names = flow["project"], flow["name"]
            flow["outcomes"] = flows.latest_endings(sql, *names, _OUTCOMES)
            flow["needs_input"] = _needs_input(visit.context.loaded_flow(*names))
    return visit.page(
        "flows.html",
        flows=found,
        project=project,
        wanted=wanted,
        is_retired=is_retired,
        has_retired=has_retired,
        unserved=_unserved_ids(visit, found["items"]),
    )


@router.get("/flows/{flow_id}")
def show_flow(visit: Visiting, flow_id: int) -> Response:
    """Show a flow. With `like`, the start form has that run's parameters."""
    with visit.context.client.reading() as sql:
        project, name = flows.names_of(sql, flow_id)
        flow, live = flows.get(sql, project, name), flows.next_runs(sql, project, name, _RUNS)
        ended = runs.search(sql, {"project": project, "flow": name}, sorted(ENDED), None, _RUNS)
        spec = flows.find(sql, project, name).spec
    like_id = forms.integer("like", visit.asked("like"))
    like = parameters_like(visit, (project, name), like_id)
    code, fields, unfit = visit.context.loaded_flow(project, name), None, None
    try:
        fields = forms.parameter_fields(code, like) if code else None
    except InvalidInput as error:
        unfit = str(error)
    return visit.page(
        "flow.html",
        flow=flow,
        has_queue_template=spec.queue_template is not None,
        graph=step_graph.of_flow(spec),
        live=live,
        ended=ended,
        history=flow_history.section(visit, flow),
        fields=fields,
        unfit=unfit,
        like_id=like_id,
        like_text=text if like and len(text := compact(like)) <= forms.MAX_FILLED else "",
        left_out=sorted(like.keys() - code.parameters.declared.keys()) if code else [],
        unserved=_unserved_ids(visit, [flow]),
        steps=list(code.mappable_steps()) if code else [],
        dispatchers=sorted(code.dispatchers()) if code else [],
    )


@router.post("/flows/{flow_id}/stop")
def stop_flow(visit: Visiting, flow_id: int) -> Response:
    project, name = visit.context.read(flows.names_of, flow_id)
    going, queued = operations.flows.stop(visit.context, project, name)
    if not (going or queued):
        return visit.done(f"{name} had no run left to stop.", "/flows")
    counts = f"{counted(len(going), 'going run')} and {len(queued):,} queued"
    is_over = not visit.context.read(flows.get, project, name)["stopping_count"]
    return visit.done(f"{'Stopped' if is_over else 'Stopping'} {name}: {counts}.", "/flows")


@router.post("/flows/{flow_id}/unmap")
def forget_mapping(visit: Visiting, flow_id: int) -> Response:
    project, name = visit.context.read(flows.names_of, flow_id)
    had_one = operations.flows.forget_mapping(visit.context, project, name)
    said = f"Removed the kept mapping of {name}." if had_one else f"{name} had no kept mapping."
    return visit.done(said, f"/flows/{flow_id}")


@router.post("/flows/{flow_id}/pause")
def pause_flow(visit: Visiting, flow_id: int) -> Response:
    project, name = visit.context.read(flows.names_of, flow_id)
    operations.flows.set_paused(visit.context, project, name, True)
    return visit.done(f"Paused {name}. Runs that have begun go on.", "/flows")


@router.post("/flows/{flow_id}/resume")
def resume_flow(visit: Visiting, flow_id: int) -> Response:
    project, name = visit.context.read(flows.names_of, flow_id)
    operations.flows.set_paused(visit.context, project, name, False)
    return visit.done(f"Resumed {name}.", "/flows")


def _needs_input(code: LoadedFlow | None) -> bool:
    """Return whether a start needs parameters. Without the code, assume that it does."""
    return code is None or any(p.default is p.empty for p in code.parameters.declared.values())


def _unserved_ids(visit: Visit, shown: Sequence[View]) -> set[int]:
    workers = operations.workers.every(visit.context)
    return {flow["id"] for flow in operations.workers.unserved(workers, shown)}

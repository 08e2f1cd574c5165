"""Starting a run: reading its form, asking before it stops others, and saying what came of it."""

from typing import Any

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.commands import Start
from giveway.common.errors import InvalidInput, Refused
from giveway.common.forms import Form as InputForm
from giveway.common.status import Status
from giveway.common.wording import counted
from giveway.operations import start_effects
from giveway.operations.flows import StartOptions
from giveway.operations.start_effects import Rivals
from giveway.operations.views import flows, runs
from giveway.operations.views.shapes import MAX_PAGE, stored_value
from giveway.web import forms, wording
from giveway.web.requests import Form, PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)


@router.post("/flows/{flow_id}/start")
def start_flow(visit: Visiting, flow_id: int) -> Response:
    form, context = visit.form, visit.context
    names = context.read(flows.names_of, flow_id)
    options: StartOptions = {
        "queue": form.get("queue", "").strip() or None,
        "priority": forms.integer("Priority", form.get("priority")),
        "delay": form.get("delay", "").strip() or None,
        "force_removal": "force_removal" in form,
        "jdm": _mapping(form, context.read(flows.get, *names)["jdm"] or {}),
        "keep_jdm": "keep_jdm" in form,
    }
    if options["keep_jdm"] and options["jdm"] is None:
        raise InvalidInput("There is no mapping to keep. Choose a dispatcher or a config first.")
    params = _parameters(visit, names)
    start = operations.flows.prepare_start(context, names, params, options, InputForm.JSON)
    rivals = context.read(start_effects.rivals, start)
    if rivals.going or rivals.queued:
        visit.confirm(_warning(start, rivals), "Stop and start")
    [run_id] = context.send(start)
    said = _what_happened(visit, start, rivals, run_id)
    return visit.done(said, f"/runs/{run_id}", go="follow" in form)


def parameters_like(visit: Visit, names: tuple[str, str], run_id: int | None) -> dict[str, Any]:
    """Return the parameters of an earlier run of the flow, if one is named."""
    if run_id is None:
        return {}
    row = visit.context.read(runs.row_of, run_id, whole=True)
    if (row.project, row.flow) != names:
        raise InvalidInput(f"Run {run_id} is of the flow {row.flow}, not of {names[1]}.")
    return dict(stored_value(row.params))


def _parameters(visit: Visit, names: tuple[str, str]) -> dict[str, Any]:
    form, code = visit.form, visit.context.loaded_flow(*names)
    like = parameters_like(visit, names, forms.integer("The earlier run", form.get("like")))
    if "params" in form:
        return forms.json_object("Parameters", form["params"]) if form["params"].strip() else like
    if code is None and forms.typed_texts(form):
        raise Refused(f"The code of {names[1]} is not loaded just now, so nothing was started.")
    return like if code is None else forms.parameters(code, form, like)


def _mapping(form: Form, kept: dict[str, Any]) -> dict[str, Any] | None:
    """Return the mapping that the form shows. An emptied row of a kept one is the flow's own."""
    mapping: dict[str, Any] = {}
    for field, dispatcher in form.items():
        if field.startswith("dispatcher."):
            step = field.partition(".")[2]
            name = f"config.{step}"
            config = forms.json_object(f"The config of {step}", form.get(name), name)
            if dispatcher.strip() or config:
                mapping[step] = {"dispatcher": dispatcher.strip() or step, "config": config}
            elif step in kept:
                mapping[step] = None
    return mapping or None


def _warning(start: Start, rivals: Rivals) -> str:
    def some(ids: list[int], noun: str) -> str:
        return f"{counted(len(ids), noun)}{' or more' if len(ids) == MAX_PAGE else ''}"

    parts = [f"stops {some(rivals.going, 'going run')}"] if rivals.going else []
    parts += [f"replaces {some(rivals.queued, 'queued run')}"] if rivals.queued else []
    key = None if start.force_removal else start.flow.key_for(start.params[0])
    whose = "" if key is None else f" with the key {key}"
    return f"Start {start.flow.name}? This {' and '.join(parts)} of it{whose}."


def _what_happened(visit: Visit, start: Start, rivals: Rivals, run_id: int) -> str:
    run = visit.context.read(runs.summary, run_id, 0)
    subject = f"{run_id} of {run['flow']}"
    if run_id <= rivals.newest_id:
        if start.is_debounced() and run["status"] is Status.QUEUED:
            return f"No new run was made. The queued run {subject} has these parameters now."
        return f"Nothing was started: run {subject} is still {wording.words(run['status'])}."
    if run["began_at"]:
        state = "has begun"
    elif run["not_before"]:
        state = "is queued, and waits for its delay to end"
    else:
        state = f"is number {run['behind']:,} in line" if run["behind"] else f"is {run['status']}"
    stopped = visit.context.read(start_effects.stopped, rivals, run_id)
    others = f"run {stopped[0]}" if len(stopped) == 1 else counted(len(stopped), "run")
    return f"Run {subject} {state}." + (f" It replaces {others}." if stopped else "")

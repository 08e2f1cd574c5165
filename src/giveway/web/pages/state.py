"""A project's state: listing, adding, changing and deleting its values."""

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.errors import InvalidInput, Refused
from giveway.common.forms import Form as InputForm
from giveway.common.state_values import StateType
from giveway.common.wording import compact
from giveway.operations.views.shapes import PAGE, View
from giveway.web import wording
from giveway.web.pages import projects
from giveway.web.refusals import FieldError
from giveway.web.rendering import query
from giveway.web.requests import Form, PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_TYPES = [kind for kind in StateType if kind is not StateType.PYTHON]


@router.get("/state")
def list_state(visit: Visiting) -> Response:
    project, prefix, cursor = projects.shown(visit), visit.asked("prefix"), visit.asked("cursor")
    found: View = operations.state.every(visit.context, project, prefix or "", cursor, PAGE)
    for entry in found["items"]:
        entry["text"] = _texts(entry)["value"]
    return visit.page("state.html", project=project, prefix=prefix, entries=found, types=_TYPES)


@router.get("/state/value")
def show_state(visit: Visiting) -> Response:
    project = projects.shown(visit)
    entry = operations.state.get(visit.context, project, visit.asked("name") or "")
    values = {"entry": entry, "texts": _texts(entry), "types": _TYPES}
    return visit.page("state_value.html", project=project, **values)


@router.post("/state")
def add_state(visit: Visiting) -> Response:
    project, name = _project(visit), visit.form.get("name", "").strip()
    if operations.state.find(visit.context, project, name) is not None:
        raise FieldError("name", f"There is a value named {name!r} already. Open it to change it.")
    return _put(visit, project, name, visit.form)


@router.post("/state/edit")
def edit_state(visit: Visiting) -> Response:
    project, name = _project(visit), visit.form.get("name", "")
    present = _texts(operations.state.get(visit.context, project, name))
    if not (changes := visit.changes(present)):
        return visit.done("Nothing was changed.", _path(project, name))
    return _put(visit, project, name, present | changes)


@router.post("/state/delete")
def delete_state(visit: Visiting) -> Response:
    project, name = _project(visit), visit.form.get("name", "")
    if not operations.state.delete(visit.context, project, name):
        raise Refused(f"{name!r} has been deleted already.")
    return visit.done(f"Deleted {name}.", "/state" + query(project=project), go=True)


def _put(visit: Visit, project: str, name: str, texts: Form) -> Response:
    text, kind = texts.get("value", ""), texts.get("type") or None
    if kind in (StateType.DATE, StateType.DATETIME):
        text = text.strip()
    try:
        operations.state.put(visit.context, project, name, text, kind, InputForm.TEXT)
    except InvalidInput as error:
        raise FieldError("value", str(error)) from None
    stored = _texts(operations.state.get(visit.context, project, name))
    said = f"Set {name} to {wording.clip(stored['value'], 80)} ({stored['type']})."
    return visit.done(said, _path(project, name))


def _project(visit: Visit) -> str:
    return operations.lookup.project(visit.context, visit.form.get("project", ""))


def _path(project: str, name: str) -> str:
    return "/state/value" + query(name=name, project=project)


def _texts(entry: View) -> Form:
    """Return what the edit form's fields hold."""
    is_json = entry["type"] in (StateType.JSON, StateType.PYTHON)
    return {"value": compact(entry["value"]) if is_json else entry["value"], "type": entry["type"]}

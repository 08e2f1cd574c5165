"""Tasks: the board, one task with its steps and relations, and changing them."""

from typing import Any, cast

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common import checks
from giveway.common.errors import InvalidInput, unknown
from giveway.common.status import ENDED
from giveway.common.stored import plain_json
from giveway.operations.views import board, flows, runs, tasks
from giveway.operations.views.shapes import MAX_PAGE, PAGE, View, excerpt, stored_value
from giveway.web import forms
from giveway.web.pages.runs import explanation
from giveway.web.pictures import relations
from giveway.web.requests import Form, PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_CARDS, _RUNS = 20, 10
_EDITABLE = 20_000  # characters of parameters


@router.get("/tasks")
def show_board(visit: Visiting) -> Response:
    project, only = visit.project(), visit.asked("column")
    if only is not None and only not in (known := (*board.OPEN_COLUMNS, "done")):
        raise unknown("column", only, known)
    with visit.context.client.reading() as sql:
        columns = board.columns(sql, project, only, visit.asked("cursor"), PAGE if only else _CARDS)
        names = flows.known_names(sql, project)[0][:MAX_PAGE]
    return visit.page("tasks.html", columns=columns, only=only, project=project, flow_names=names)


@router.get("/tasks/{task_id}")
def show_task(visit: Visiting, task_id: int) -> Response:
    with visit.context.client.reading() as sql:
        row = tasks.row_of(sql, task_id)
        task, *plan = board.cards(sql, [task_id, row.parent_id or 0])
        parts: View = {
            "row": row,
            "texts": _texts(row),
            "params": excerpt(row.params, _EDITABLE),
            "plan": plan[0] if plan else None,
            "flow_names": flows.known_names(sql, row.project)[0][:MAX_PAGE],
            "steps": board.steps(sql, task_id, visit.asked("steps"), PAGE),
            "needed": board.related(sql, task_id, needed=True, limit=PAGE),
            "needing_it": board.related(sql, task_id, needed=False, limit=PAGE),
            "runs": runs.search(sql, {"task_id": task_id}, (), None, _RUNS),
            "picture": relations.Picture(board.TaskGraph(sql, task)),
        }
    live = next((run for run in parts["runs"]["items"] if run["ended_at"] is None), None)
    why = live and explanation(visit, live["id"])
    return visit.page("task.html", task=task, why=why, **parts)


@router.post("/tasks")
def create_task(visit: Visiting) -> Response:
    project = operations.lookup.project(visit.context, visit.form.get("project") or "default")
    task_id = operations.tasks.create(visit.context, project, _fields(visit.form), {})
    return visit.done(f"Task {task_id} is on the board.", f"/tasks/{task_id}")


@router.post("/tasks/{task_id}")
def change_task(visit: Visiting, task_id: int) -> Response:
    """Save the fields that were changed, or mark the task done or open."""
    if "done" in visit.form:
        return _set_done(visit, task_id, visit.form["done"] == "true")
    context, path = visit.context, f"/tasks/{task_id}"
    row = context.read(tasks.row_of, task_id)
    if not (changes := _fields(visit.changes(_texts(row)))):
        return visit.done(f"Nothing in task {task_id} was changed.", path)
    stored = row._asdict() | {"parent": row.parent_id, "params": stored_value(row.params)}
    expected: Any = {name: stored[name] for name in changes}
    operations.tasks.change(context, task_id, changes, expected=expected)
    return visit.done(f"Task {task_id} is saved.", path)


@router.post("/tasks/{task_id}/dispatch")
def dispatch_task(visit: Visiting, task_id: int) -> Response:
    task = _card(visit, task_id)
    if task["run_status"] in ENDED and not task["done"]:
        visit.confirm(
            f"Dispatch task {task_id} again? A new run does every step anew, including those that "
            f"run {task['run_id']} has done.",
            "Dispatch again",
        )
    run_id = operations.tasks.dispatch(visit.context, task_id)
    verb = "already has" if run_id == task["run_id"] else "has"
    return visit.done(f"Task {task_id} {verb} run {run_id}.", f"/runs/{run_id}")


@router.post("/tasks/{task_id}/relations")
def relate_task(visit: Visiting, task_id: int) -> Response:
    form = visit.form
    other, how = forms.integer("The other task", form.get("other")), form.get("how", "")
    if other is None or not how:
        raise InvalidInput("Choose a relation, and give the id of the other task.")
    sent = operations.tasks.relate(visit.context, task_id, how, other, "remove" in form)
    verb = f"no longer {sent.kind}" if sent.remove else sent.kind
    return visit.done(f"Task {sent.task_id} {verb} task {sent.other_id}.", f"/tasks/{task_id}")


def _set_done(visit: Visit, task_id: int, done: bool) -> Response:
    """Mark a task done or open. One that is done needs no run, so its live one is stopped."""
    task, path = _card(visit, task_id), f"/tasks/{task_id}"
    if task["done"] == done:
        return visit.done(f"Task {task_id} was {'done' if done else 'open'} already.", path)
    live = task["run_id"] if done and task["run_status"] not in ENDED else None
    if live:
        visit.confirm(f"Mark task {task_id} done? This stops its run {live}.", "Stop and mark done")
    operations.tasks.change(visit.context, task_id, {"done": done})
    said = f"Task {task_id} is {'done' if done else 'open again'}."
    if live:
        operations.runs.stop(visit.context, live)
        said += f" Its run {live} is {visit.context.read(runs.row_of, live).status}."
    return visit.done(said, path)


def _card(visit: Visit, task_id: int) -> View:
    with visit.context.client.reading() as sql:
        return board.cards(sql, [tasks.row_of(sql, task_id).id])[0]


def _texts(row: tasks.TaskRow) -> Form:
    """Return what the fields of a task's edit form hold. Long parameters cannot be edited."""
    texts = {name: getattr(row, name) or "" for name in ("title", "flow", "queue", "branch")}
    texts["title"] = " ".join(row.title.splitlines())  # The field has one line.
    if len(params := plain_json(row.params)) <= _EDITABLE:
        texts["params"] = "" if params == "{}" else params
    return texts | {"parent": str(row.parent_id or "")}


def _fields(form: Form) -> operations.tasks.TaskFields:
    """Return the fields that the form has. An empty one clears its value."""
    fields: Any = {
        name: form[name].strip() or None for name in ("flow", "queue", "branch") if name in form
    }
    if "title" in form:
        fields["title"] = form["title"].strip()
    if "params" in form:
        fields["params"] = forms.json_object("Parameters", form["params"])
    if "parent" in form:
        plan = forms.integer("The plan", form["parent"])
        fields["parent"] = None if plan is None else checks.whole("The plan", plan, least=1)
    return cast(operations.tasks.TaskFields, fields)

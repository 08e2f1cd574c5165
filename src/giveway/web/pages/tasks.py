"""One task with its steps, relations and comments, and changing it."""

from collections.abc import Mapping
from typing import Any, cast

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common import checks, task_content
from giveway.common.errors import InvalidInput
from giveway.common.status import ENDED
from giveway.common.stored import plain_json
from giveway.common.task_wording import label_words
from giveway.operations.views import Snapshot, board, flows, plans, runs, tasks
from giveway.operations.views.paging import cursor_number
from giveway.operations.views.shapes import MAX_PAGE, PAGE, View, excerpt, stored_value
from giveway.web import forms, task_questions, wording
from giveway.web.pages.runs import explanation
from giveway.web.pictures import relations
from giveway.web.refusals import FieldError
from giveway.web.requests import Form, PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_COMMENTS, _RUNS = 20, 10
_EDITABLE = 20_000  # characters of parameters


@router.get("/tasks/{task_id}")
def show_task(visit: Visiting, task_id: int) -> Response:
    with visit.context.client.reading() as sql:
        row = tasks.row_of(sql, task_id)
        task, *plan = board.cards(sql, [task_id, row.parent_id or 0])
        parts: View = {
            "row": row,
            "texts": _texts(row, task["labels"]),
            "description": tasks.description_of(sql, task_id),
            "comments": _comments(visit, sql, task_id),
            "params": excerpt(row.params, _EDITABLE),
            "plan": plan[0] if plan else None,
            "flow_names": flows.known_names(sql, row.project)[0][:MAX_PAGE],
            "steps": plans.steps(sql, task_id, visit.asked("steps"), PAGE),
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
    task_id = operations.tasks.create(visit.context, project, _fields(visit.form, {}), {})
    return visit.done(f"Task {task_id} is on the board.", f"/tasks/{task_id}")


@router.post("/tasks/{task_id}")
def change_task(visit: Visiting, task_id: int) -> Response:
    """Save the fields that were changed, or mark the task done or open."""
    if "done" in visit.form:
        return _set_done(visit, task_id, visit.form["done"] == "true")
    context, path = visit.context, f"/tasks/{task_id}"
    with context.client.reading() as sql:
        row, labels = tasks.row_of(sql, task_id), tasks.labels_of(sql, task_id)
        description = {"description": tasks.description_of(sql, task_id)}
    if not (changes := _fields(visit.changes(_texts(row, labels) | description), labels)):
        return visit.done(f"Nothing in task {task_id} was changed.", path)
    stored = row._asdict() | description | {"labels": labels}
    stored |= {"parent": row.parent_id, "params": stored_value(row.params)}
    expected: Any = {name: stored[name] for name in changes}
    note = operations.tasks.change(context, task_id, changes, expected=expected)
    return visit.done(f"Task {task_id} is saved. {wording.unmarked(note or '')}".strip(), path)


@router.post("/tasks/{task_id}/dispatch")
def dispatch_task(visit: Visiting, task_id: int) -> Response:
    task = _card(visit, task_id)
    if task["run_status"] in ENDED and task["column"] != "done":
        visit.confirm(
            f"Dispatch task {task_id} again? A new run does every step anew, including those that "
            f"run {task['run_id']} has done.",
            "Dispatch again",
        )
    run_id = operations.tasks.dispatch(visit.context, task_id)
    verb = "already has" if run_id == task["run_id"] else "has"
    return visit.done(f"Task {task_id} {verb} run {run_id}.", f"/runs/{run_id}")


@router.post("/tasks/{task_id}/cancel")
def cancel_task(visit: Visiting, task_id: int) -> Response:
    task, path = _card(visit, task_id), f"/tasks/{task_id}"
    if task["cancelled"]:
        return visit.done(f"Task {task_id} was cancelled already.", path)
    if not task["done"]:
        visit.confirm(visit.context.read(task_questions.cancelling, task), "Cancel the task")
    operations.tasks.cancel(visit.context, task_id)
    return visit.done(f"Task {task_id} is cancelled.{_of_run(visit, task['live_run'])}", path)


@router.post("/tasks/{task_id}/comments")
def comment_task(visit: Visiting, task_id: int) -> Response:
    number = operations.tasks.comment(visit.context, task_id, visit.form.get("comment", ""))
    return visit.done(f"Comment {number} is added to task {task_id}.", f"/tasks/{task_id}")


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
    if task["done"] == done and not task["cancelled"]:
        return visit.done(f"Task {task_id} was {'done' if done else 'open'} already.", path)
    if not done:
        visit.confirm(visit.context.read(task_questions.reopening, task), "Reopen")
        operations.tasks.change(visit.context, task_id, {**_fields(visit.form, {}), "done": False})
        return visit.done(f"Task {task_id} is open again.", path)
    if live := task["live_run"]:
        visit.confirm(f"Mark task {task_id} done? This stops its run {live}.", "Stop and mark done")
    operations.tasks.change(visit.context, task_id, {**_fields(visit.form, {}), "done": True})
    if live:
        operations.runs.stop(visit.context, live)
    return visit.done(f"Task {task_id} is done.{_of_run(visit, live)}", path)


def _of_run(visit: Visit, run_id: int | None) -> str:
    if run_id is None:
        return ""
    return f" Its run {run_id} is {visit.context.read(runs.row_of, run_id).status}."


def _comments(visit: Visit, sql: Snapshot, task_id: int) -> View:
    """Return the comments up to the number that the query names, or else the latest."""
    count = tasks.comment_count(sql, task_id)
    last = min(cursor_number(visit.asked("comments")) or count, count)
    earlier = max(last - _COMMENTS, 0)
    items = tasks.comments(sql, task_id, str(earlier), last - earlier)["items"] if last else []
    later = last + _COMMENTS if last < count else None
    return {"items": items, "count": count, "earlier": earlier, "later": later}


def _card(visit: Visit, task_id: int) -> View:
    with visit.context.client.reading() as sql:
        return board.cards(sql, [tasks.row_of(sql, task_id).id])[0]


def _texts(row: tasks.TaskRow, labels: Mapping[str, str]) -> Form:
    """Return what the fields of a task's edit form hold. Long parameters cannot be edited."""
    texts = {name: getattr(row, name) or "" for name in ("title", "flow", "queue", "branch")}
    texts["title"] = " ".join(row.title.splitlines())  # The field has one line.
    texts["labels"] = "\n".join(_label_lines(labels))
    if len(params := plain_json(row.params)) <= _EDITABLE:
        texts["params"] = "" if params == "{}" else params
    return texts | {"parent": str(row.parent_id or ""), "priority": str(row.priority or "")}


def _label_lines(labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return each label by the line that stands for it in a form."""
    pairs = zip(label_words(labels), labels.items(), strict=True)
    return {" ".join(word.splitlines()).strip(): dict([label]) for word, label in pairs}


def _labels(text: str, present: Mapping[str, str]) -> Mapping[str, str]:
    """Read a label from each line. One whose line is unchanged keeps its exact value."""
    known, lines = _label_lines(present), filter(None, map(str.strip, text.splitlines()))
    typed: list[Any] = [known.get(it) or "=".join(map(str.strip, it.split("=", 1))) for it in lines]
    try:
        return task_content.checked_labels(typed)
    except InvalidInput as error:
        raise FieldError("labels", str(error)) from None


def _fields(form: Form, labels: Mapping[str, str]) -> operations.tasks.TaskFields:
    """Return the fields that the form has, for a task with these labels. Empty ones clear."""
    fields: Any = {
        name: form[name].strip() or None for name in ("flow", "queue", "branch") if name in form
    }
    if "title" in form:
        fields["title"] = form["title"].strip()
    if "description" in form:
        fields["description"] = form["description"]
    if "labels" in form:
        fields["labels"] = _labels(form["labels"], labels)
    if "params" in form:
        fields["params"] = forms.json_object("Parameters", form["params"])
    if "parent" in form:
        plan = forms.integer("The plan", form["parent"])
        fields["parent"] = None if plan is None else checks.whole("The plan", plan, least=1)
    if "priority" in form:
        fields["priority"] = forms.integer("Priority", form["priority"])
    return cast(operations.tasks.TaskFields, fields)

"""Tasks and their relations."""

from collections.abc import Sequence

from giveway.common.errors import InvalidInput, NotFound
from giveway.common.status import Relation
from giveway.operations.views import projects, runs
from giveway.operations.views.shapes import (
    MAX_ID,
    PAGE,
    View,
    moment,
    page,
    position,
    stored_value,
)
from giveway.store import listings, tasks
from giveway.store.database import Sql
from giveway.store.tasks import TaskRow


def get(sql: Sql, task_id: int) -> View:
    return present(sql, [row_of(sql, task_id)])[0]


def row_of(sql: Sql, task_id: int) -> TaskRow:
    if type(task_id) is not int:
        raise InvalidInput(f"A task's id is a whole number, not {task_id!r:.80}.")
    if not 0 < task_id < MAX_ID:
        raise NotFound(f"There is no task {task_id}.")
    return tasks.get(sql, task_id)


def flow_of(sql: Sql, task_id: int) -> tuple[str, str | None]:
    """The task's project, and the flow that its next run would have."""
    row = row_of(sql, task_id)
    return row.project, row.flow or projects.find(sql, row.project).default_flow


def every(
    sql: Sql,
    project: str | None = None,
    *,
    parent: int | None = None,
    done: bool | None = None,
    cursor: str | None = None,
    limit: int = PAGE,
) -> View:
    """The oldest first."""
    name = None if project is None else projects.find(sql, project).name
    found = rows(sql, name, parent, done, position(cursor), limit + 1)
    shown, following = page(found, limit, lambda row: row.id)
    return {"items": present(sql, shown), "next": following}


def rows(
    sql: Sql, project: str | None, parent: int | None, done: bool | None, after: int, limit: int
) -> list[TaskRow]:
    wanted = {"project": project, "parent_id": parent}
    filters = {column: value for column, value in wanted.items() if value is not None}
    return listings.tasks_after(sql, filters, done, after, limit)


def present(sql: Sql, rows: Sequence[TaskRow]) -> list[View]:
    found = listings.runs_by_id(sql, filter(None, (row.run_id for row in rows)))
    latest = {run["id"]: run for run in runs.present(sql, found)}
    views: dict[int, View] = {
        row.id: {
            "id": row.id,
            "project": row.project,
            "title": row.title,
            "flow": row.flow,
            "params": stored_value(row.params),
            "queue": row.queue,
            "parent": row.parent_id,
            "branch": row.branch,
            "done": row.done_at is not None,
            "blocked_by": [],
            "blocks": [],
            "follows": [],
            "followed_by": [],
            "flow_run": latest.get(row.run_id or 0),
            "created_at": moment(row.created_at),
            "done_at": moment(row.done_at),
        }
        for row in rows
    }
    for task_id, needs_id, kind in sorted(tasks.edges_from(sql, views)):
        views[task_id]["blocked_by" if kind is Relation.BLOCKS else "follows"].append(needs_id)
    for task_id, needs_id, kind in sorted(tasks.edges_to(sql, views)):
        views[needs_id]["blocks" if kind is Relation.BLOCKS else "followed_by"].append(task_id)
    return list(views.values())

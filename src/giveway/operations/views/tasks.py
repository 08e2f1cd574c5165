"""Tasks and their relations."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from typing_extensions import TypedDict

from giveway.common.checks import checked_id
from giveway.common.status import Relation
from giveway.operations.views import projects, runs
from giveway.operations.views.paging import Page, cursor_number, page
from giveway.operations.views.shapes import PAGE, Doc, Time, stored_value, view_of
from giveway.store import tasks
from giveway.store.database import Sql
from giveway.store.tasks import TaskRow as TaskRow


class Task(TypedDict):
    id: int
    project: str
    title: str
    flow: str | None
    params: dict[str, Any]
    queue: str | None
    parent: int | None
    branch: str | None
    done: bool
    blocked_by: list[int]
    blocks: list[int]
    follows: list[int]
    followed_by: list[int]
    flow_run: Annotated[runs.Run | None, Doc("Its live run, else its latest.")]
    created_at: Time
    done_at: Time | None


rows = tasks.after  # The Python API lists tasks without the cost of their views.


def get(sql: Sql, task_id: int) -> Task:
    return _views(sql, [row_of(sql, task_id)])[0]


def row_of(sql: Sql, task_id: int) -> TaskRow:
    return tasks.get(sql, checked_id("task", task_id))


def flow_of(sql: Sql, task_id: int) -> tuple[str, str | None]:
    """Return the task's project, and the flow that its next run would have."""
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
) -> Page[Task]:
    """List tasks, the oldest first."""
    name = projects.filter_name(sql, project)
    found = tasks.after(sql, name, parent, done, cursor_number(cursor), limit + 1)
    return page(found, limit, lambda row: row.id, partial(_views, sql))


def _views(sql: Sql, rows: Sequence[TaskRow]) -> list[Task]:
    latest = {run["id"]: run for run in runs.in_full(sql, [it.run_id for it in rows if it.run_id])}
    views = {
        row.id: view_of(
            Task,
            row,
            params=stored_value(row.params),
            parent=row.parent_id,
            done=row.done_at is not None,
            blocked_by=[],
            blocks=[],
            follows=[],
            followed_by=[],
            flow_run=latest.get(row.run_id or 0),
        )
        for row in rows
    }
    for task_id, needs_id, kind in sorted(tasks.edges_from(sql, views)):
        views[task_id]["blocked_by" if kind is Relation.BLOCKS else "follows"].append(needs_id)
    for task_id, needs_id, kind in sorted(tasks.edges_to(sql, views)):
        views[needs_id]["blocks" if kind is Relation.BLOCKS else "followed_by"].append(task_id)
    return list(views.values())

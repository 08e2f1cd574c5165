"""Tasks and their relations."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any, Unpack

from typing_extensions import TypedDict

from giveway.common import checks
from giveway.common.catalog import MAX_NUMBER
from giveway.common.checks import checked_id
from giveway.common.status import Relation
from giveway.common.task_content import GivenLabels, wanted_labels
from giveway.common.task_content import key as checked_key
from giveway.operations.views import projects, runs
from giveway.operations.views.paging import Page, cursor_number, page, parse_cursor
from giveway.operations.views.shapes import PAGE, Doc, Time, stored_value, view_of
from giveway.store import task_content, task_search, tasks
from giveway.store.database import Sql
from giveway.store.tasks import TaskRow as TaskRow

LATEST_COMMENTS = 50


class TaskFilters(TypedDict, total=False):
    """None leaves a filter out."""

    parent: int | None
    key: str | int | None
    done: bool | None
    cancelled: bool | None
    ready: bool | None
    label: GivenLabels | None
    search: str | None


class Comment(TypedDict):
    number: int
    by: str
    at: Time
    text: str


class ListedTask(TypedDict):
    id: int
    project: str
    key: str | None
    title: str
    description: str
    labels: Annotated[dict[str, str], Doc("A bare label has an empty value.")]
    comment_count: int
    flow: str | None
    params: dict[str, Any]
    queue: str | None
    parent: int | None
    branch: str | None
    priority: int
    done: bool
    cancelled: bool
    ready: Annotated[bool, Doc("Whether it is open, waits on no task and has no live run.")]
    waits_on: Annotated[list[int], Doc("The tasks that it needs and that are not done.")]
    blocked_by: list[int]
    blocks: list[int]
    follows: list[int]
    followed_by: list[int]
    flow_run: Annotated[runs.Run | None, Doc("Its live run, else its latest.")]
    created_at: Time
    done_at: Time | None
    cancelled_at: Time | None


class Task(ListedTask):
    comments: Annotated[list[Comment], Doc("The latest 50, the oldest of them first.")]


class ChangedTask(Task):
    note: Annotated[str | None, Doc("Says so if its live run keeps the old values.")]


def get(sql: Sql, task_id: int) -> Task:
    [view] = _views(sql, [row_of(sql, task_id)])
    earlier = max(view["comment_count"] - LATEST_COMMENTS, 0)
    latest = task_content.comments_after(sql, task_id, earlier, LATEST_COMMENTS)
    return {**view, "comments": _comments(latest)}


def comments(sql: Sql, task_id: int, cursor: str | None = None, limit: int = PAGE) -> Page[Comment]:
    """List a task's comments, the oldest first. A comment's `number` is a cursor too."""
    found = task_content.comments_after(
        sql, row_of(sql, task_id).id, cursor_number(cursor), limit + 1
    )
    return page(found, limit, lambda row: row.number, _comments)


def comment_count(sql: Sql, task_id: int) -> int:
    return task_content.comment_counts(sql, [task_id])[task_id]


def comment(sql: Sql, task_id: int, number: int) -> Comment:
    return comments(sql, task_id, str(number - 1), 1)["items"][0]


def related_titles(sql: Sql, task: ListedTask, most: int) -> dict[int, str]:
    """Return the titles of the first tasks in each of a task's relations, by id."""
    relations = (task["blocked_by"], task["blocks"], task["follows"], task["followed_by"])
    ids = [task_id for related in relations for task_id in related[:most]]
    return {row.id: row.title for row in tasks.in_order(sql, ids)}


def description_of(sql: Sql, task_id: int) -> str:
    return task_content.description(sql, row_of(sql, task_id).id)


def labels_of(sql: Sql, task_id: int) -> dict[str, str]:
    return tasks.labels_of(row_of(sql, task_id))


def has_key(sql: Sql, project: str, key: object) -> bool:
    return key is not None and bool(tasks.by_keys(sql, project, [checked_key(key)]))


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
    cursor: str | None = None,
    limit: int = PAGE,
    **filters: Unpack[TaskFilters],
) -> Page[ListedTask]:
    """List tasks, the oldest first. Ready ones go by their priority before that."""

    def place(row: TaskRow) -> str:
        # A cursor has no signs, so the priority is counted down from the highest.
        return f"{MAX_NUMBER - row.priority}.{row.id}" if filters.get("ready") else str(row.id)

    return page(rows(sql, project, filters, cursor, limit + 1), limit, place, partial(_views, sql))


def rows(
    sql: Sql, project: str | None, filters: TaskFilters, cursor: str | None, limit: int
) -> list[TaskRow]:
    """Return the tasks that fit, without the cost of their views."""
    search = checked(sql, project, filters)
    if cursor is None:
        return task_search.find(sql, search, None, limit)
    if not search.ready:
        return task_search.find(sql, search, (0, cursor_number(cursor)), limit)
    below_highest, task_id = parse_cursor(cursor, 2)
    return task_search.find(sql, search, (MAX_NUMBER - below_highest, task_id), limit)


def checked(sql: Sql, project: str | None, filters: TaskFilters) -> task_search.TaskSearch:
    checks.options("A list of tasks", filters, TaskFilters.__annotations__)
    given: dict[str, Any] = {name: it for name, it in filters.items() if it is not None}
    flags = {it: checks.flag(it, given[it]) for it in ("done", "cancelled", "ready") if it in given}
    return task_search.TaskSearch(
        projects.filter_name(sql, project),
        given.get("parent"),
        checked_key(given["key"]) if "key" in given else None,
        labels=wanted_labels(given.get("label")),
        text=checks.text("search", given["search"]) if "search" in given else None,
        **flags,
    )


def _comments(found: Iterable[task_content.CommentRow]) -> list[Comment]:
    return [view_of(Comment, row, by=row.author) for row in found]


def _views(sql: Sql, rows: Sequence[TaskRow]) -> list[ListedTask]:
    ids = [row.id for row in rows]
    descriptions, counts = (
        task_content.descriptions(sql, ids),
        task_content.comment_counts(sql, ids),
    )
    latest = {run["id"]: run for run in runs.in_full(sql, [it.run_id for it in rows if it.run_id])}
    views = {
        row.id: view_of(
            ListedTask,
            row,
            key=row.task_key,
            description=descriptions.get(row.id, ""),
            labels=tasks.labels_of(row),
            comment_count=counts[row.id],
            ready=False,
            waits_on=[],
            params=stored_value(row.params),
            parent=row.parent_id,
            done=row.done_at is not None,
            cancelled=row.cancelled_at is not None,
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
    unfinished = [task_id for task_id, view in views.items() if not view["done"]]
    for task_id, needs_id in task_search.open_needs(sql, unfinished):
        views[task_id]["waits_on"].append(needs_id)
    for view in views.values():
        is_live = view["flow_run"] is not None and view["flow_run"]["ended_at"] is None
        view["ready"] = not (view["done"] or view["cancelled"] or view["waits_on"] or is_live)
    return list(views.values())

"""The board: tasks and their relations."""

from collections.abc import Iterable
from typing import NamedTuple

from giveway.common.errors import NotFound
from giveway.common.status import Relation, Status
from giveway.kernel.model import Task
from giveway.store.database import Sql, rows_for, scalar


class TaskRow(NamedTuple):
    id: int
    project: str
    title: str
    flow: str | None
    params: str
    queue: str | None
    parent_id: int | None
    branch: str | None
    run_id: int | None
    created_at: float
    done_at: float | None


# (the task that waits, the task that it needs, how)
Edge = tuple[int, int, Relation]

COLUMNS = ", ".join(TaskRow._fields)


def last_id(sql: Sql) -> int:
    return int(scalar(sql, "SELECT max(id) FROM giveway_tasks") or 0)


def insert(sql: Sql, tasks: Iterable[TaskRow]) -> None:
    marks = ", ".join("?" * len(TaskRow._fields))
    sql.run_many(f"INSERT INTO giveway_tasks ({COLUMNS}) VALUES ({marks})", tasks)


def update(sql: Sql, task: TaskRow) -> None:
    sql.run(
        """UPDATE giveway_tasks SET (title, flow, params, queue, parent_id, branch)
        = (?, ?, ?, ?, ?, ?) WHERE id = ?""",
        (task.title, task.flow, task.params, task.queue, task.parent_id, task.branch, task.id),
    )


def save(sql: Sql, tasks: Iterable[Task], now: float) -> None:
    """What the kernel decides about a task: whether it is done, and its latest run."""
    sql.run_many(
        """UPDATE giveway_tasks SET run_id = coalesce(?, run_id),
        done_at = CASE WHEN ? = 1 THEN coalesce(done_at, ?) END WHERE id = ?""",
        [(task.last_run_id, int(task.done), now, task.id) for task in tasks],
    )


def get(sql: Sql, task_id: int) -> TaskRow:
    row = sql.row(f"SELECT {COLUMNS} FROM giveway_tasks WHERE id = ?", (task_id,))
    if row is None:
        raise NotFound(f"There is no task {task_id}.")
    return TaskRow(*row)


def by_ids(sql: Sql, ids: Iterable[int]) -> dict[int, TaskRow]:
    rows = rows_for(sql, f"SELECT {COLUMNS} FROM giveway_tasks WHERE id IN ({{ids}})", ids)
    return {row[0]: TaskRow(*row) for row in rows}


def ancestors(sql: Sql, parent_id: int | None) -> Iterable[TaskRow]:
    """That task, its plan, and so on upward."""
    while parent_id is not None:
        plan = get(sql, parent_id)
        yield plan
        parent_id = plan.parent_id


_FOR_KERNEL = """
    SELECT t.id, t.title, t.parent_id, t.done_at, r.status, r.ended_at
    FROM giveway_tasks t LEFT JOIN giveway_runs r ON r.id = t.run_id"""


def live(sql: Sql) -> list[Task]:
    """Open tasks, and done ones that still have a live run."""
    rows = sql.rows(f"{_FOR_KERNEL} WHERE t.done_at IS NULL ORDER BY t.id")
    rows += sql.rows(
        f"""{_FOR_KERNEL} WHERE t.done_at IS NOT NULL
        AND t.id IN (SELECT task_id FROM giveway_runs WHERE ended_at IS NULL)"""
    )
    return [_for_kernel(*row) for row in rows]


def for_kernel(sql: Sql, task_id: int) -> Task:
    return _for_kernel(*sql.rows(f"{_FOR_KERNEL} WHERE t.id = ?", (task_id,))[0])


def _for_kernel(
    task_id: int,
    title: str,
    parent_id: int | None,
    done_at: float | None,
    status: str,
    ended_at: float | None,
) -> Task:
    return Task(
        id=task_id,
        title=title,
        parent_id=parent_id,
        done=done_at is not None,
        last_status=None if ended_at is None else Status(status),
    )


def open_edges(sql: Sql) -> list[Edge]:
    rows = sql.rows(
        """SELECT e.task_id, e.needs_id, e.kind FROM giveway_tasks t
        JOIN giveway_relations e ON e.task_id = t.id JOIN giveway_tasks n ON n.id = e.needs_id
        WHERE t.done_at IS NULL AND n.done_at IS NULL ORDER BY t.id"""
    )
    return [(task_id, needs_id, Relation(kind)) for task_id, needs_id, kind in rows]


def edges_from(sql: Sql, task_ids: Iterable[int]) -> list[Edge]:
    rows = rows_for(sql, "SELECT * FROM giveway_relations WHERE task_id IN ({ids})", task_ids)
    return [(task_id, needs_id, Relation(kind)) for task_id, needs_id, kind in rows]


def edges_to(sql: Sql, task_ids: Iterable[int]) -> list[Edge]:
    rows = rows_for(sql, "SELECT * FROM giveway_relations WHERE needs_id IN ({ids})", task_ids)
    return [(task_id, needs_id, Relation(kind)) for task_id, needs_id, kind in rows]


def add_edges(sql: Sql, edges: Iterable[Edge]) -> None:
    sql.run_many(
        "INSERT INTO giveway_relations VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(task_id, needs_id, str(kind)) for task_id, needs_id, kind in edges],
    )


def remove_edge(sql: Sql, edge: Edge) -> None:
    sql.run(
        "DELETE FROM giveway_relations WHERE task_id = ? AND needs_id = ? AND kind = ?",
        (edge[0], edge[1], str(edge[2])),
    )

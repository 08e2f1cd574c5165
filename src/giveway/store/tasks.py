"""Tasks and their relations, for the scheduler and as the cards of the board."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from giveway.common.errors import NotFound
from giveway.common.labels import Labels
from giveway.common.status import Relation, Status
from giveway.kernel.model import Task
from giveway.store import queries
from giveway.store.database import Row, Sql, rows_for, scalar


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
    priority: int = 0
    cancelled_at: float | None = None  # A cancelled task is not done.
    holder_branch: str | None = None  # This is the branch of the task whose run has queued it.
    task_key: str | None = None
    labels: str = ""  # These are as `stored_labels` writes them.


class Card(NamedTuple):
    """A task without its parameters, and with the status of its latest run."""

    id: int
    project: str
    title: str
    flow: str | None
    parent_id: int | None
    done_at: float | None
    run_id: int | None
    run_status: str | None
    default_flow: str | None
    cancelled_at: float | None
    priority: int
    task_key: str | None
    labels: str
    may_repeat: int


class Need(NamedTuple):
    """A task that another task waits on."""

    task_id: int
    kind: str
    needs_id: int
    title: str
    done_at: float | None
    run_id: int | None
    waiter_done_at: float | None
    total: int  # This counts all of the waiting task's relations of this kind.
    cancelled_at: float | None


# An edge holds the task that waits, the task that it needs, and their relation.
Edge = tuple[int, int, Relation]

_KEYS_AT_ONCE = 500
OPEN = "done_at IS NULL AND cancelled_at IS NULL"
_WITH_RUN = "giveway_tasks t LEFT JOIN giveway_runs r ON r.id = t.run_id"
_KERNEL_TASKS = f"""SELECT t.id, title, t.parent_id, done_at, cancelled_at, may_repeat, status,
    ended_at FROM {_WITH_RUN}"""
_EDGES = "SELECT task_id, needs_id, kind FROM giveway_relations"


def last_id(sql: Sql) -> int:
    return int(scalar(sql, "SELECT max(id) FROM giveway_tasks") or 0)


def insert(sql: Sql, tasks: Iterable[TaskRow]) -> None:
    sql.run_many(queries.insert("giveway_tasks", TaskRow._fields), tasks)


def update(sql: Sql, task: TaskRow) -> None:
    values = task.title, task.flow, task.params, task.queue, task.parent_id, task.branch
    sql.run(
        """UPDATE giveway_tasks SET (title, flow, params, queue, parent_id, branch, priority,
        labels) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?""",
        (*values, task.priority, task.labels, task.id),
    )


def save(sql: Sql, tasks: Iterable[Task], now: float) -> None:
    """Store what the kernel decides about tasks: how each stands, and its latest run."""
    sql.run_many(
        """UPDATE giveway_tasks SET run_id = coalesce(?, run_id), may_repeat = ?,
        cancelled_at = CASE WHEN ? = 1 THEN coalesce(cancelled_at, ?) END,
        done_at = CASE WHEN ? = 1 THEN coalesce(done_at, ?) END WHERE id = ?""",
        [
            (it.last_run_id, int(it.may_repeat), int(it.cancelled), now, int(it.done), now, it.id)
            for it in tasks
        ],
    )


def get(sql: Sql, task_id: int) -> TaskRow:
    found = queries.select(sql, TaskRow, "giveway_tasks WHERE id = ?", (task_id,))
    if not found:
        raise NotFound(f"There is no task {task_id}.")
    return found[0]


def in_order(sql: Sql, task_ids: list[int]) -> list[TaskRow]:
    statement = f"SELECT {queries.columns(TaskRow)} FROM giveway_tasks WHERE id IN ({{ids}})"
    found = {row[0]: TaskRow(*row) for row in rows_for(sql, statement, task_ids)}
    return [found[task_id] for task_id in task_ids]


def by_keys(sql: Sql, project: str, keys: Iterable[str]) -> dict[str, TaskRow]:
    found, rest = [], iter(keys)
    while some := list(islice(rest, _KEYS_AT_ONCE)):
        source = f"giveway_tasks WHERE project = ? AND task_key IN ({queries.marks(some)})"
        found += queries.select(sql, TaskRow, source, (project, *some))
    return {str(row.task_key): row for row in found}


def labels_of(row: TaskRow | Card) -> Labels:
    return json.loads(row.labels) if row.labels else {}


def stored_labels(labels: Labels) -> str:
    return json.dumps(labels, sort_keys=True) if labels else ""


def editable(row: TaskRow, description: str) -> dict[str, Any]:
    """Return the task's values under the names that `TaskChanges` gives them."""
    values = {name: getattr(row, name) for name in ("title", "flow", "params", "queue", "branch")}
    values |= {"priority": row.priority, "parent": row.parent_id, "done": row.done_at is not None}
    return values | {"description": description, "labels": labels_of(row)}


def ancestors(sql: Sql, parent_id: int | None) -> Iterable[TaskRow]:
    """Yield that task, its plan, and so on upward."""
    while parent_id is not None:
        plan = get(sql, parent_id)
        yield plan
        parent_id = plan.parent_id


def live(sql: Sql, with_live_runs: Iterable[int]) -> list[Task]:
    """Restore the open tasks, and the done ones that still have a live run."""
    rows = sql.rows(f"{_KERNEL_TASKS} WHERE t.done_at IS NULL ORDER BY t.id")
    done = f"{_KERNEL_TASKS} WHERE t.id IN ({{ids}}) AND t.done_at IS NOT NULL"
    rows += rows_for(sql, done, with_live_runs)
    return [_restore(row) for row in rows]


def for_kernel(sql: Sql, task_id: int) -> Task:
    return _restore(sql.rows(f"{_KERNEL_TASKS} WHERE t.id = ?", (task_id,))[0])


def _restore(row: Row) -> Task:
    task_id, title, parent_id, done_at, cancelled_at, may_repeat, status, ended_at = row
    last_status, done = None if ended_at is None else Status(status), done_at is not None
    task = Task(id=task_id, title=title, parent_id=parent_id, done=done, last_status=last_status)
    task.cancelled, task.may_repeat = cancelled_at is not None, bool(may_repeat)
    return task


def open_edges(sql: Sql) -> list[Edge]:
    statement = """SELECT e.task_id, e.needs_id, e.kind FROM giveway_tasks t
        JOIN giveway_relations e ON e.task_id = t.id JOIN giveway_tasks n ON n.id = e.needs_id
        WHERE t.done_at IS NULL AND n.done_at IS NULL ORDER BY t.id"""
    return _edges(sql.rows(statement))


def edges_from(sql: Sql, task_ids: Iterable[int]) -> list[Edge]:
    return _edges(rows_for(sql, _EDGES + " WHERE task_id IN ({ids})", task_ids))


def edges_to(sql: Sql, task_ids: Iterable[int]) -> list[Edge]:
    return _edges(rows_for(sql, _EDGES + " WHERE needs_id IN ({ids})", task_ids))


def _edges(rows: list[Row]) -> list[Edge]:
    return [(task_id, needs_id, Relation(kind)) for task_id, needs_id, kind in rows]


def add_edges(sql: Sql, edges: Iterable[Edge]) -> None:
    sql.run_many("INSERT INTO giveway_relations VALUES (?, ?, ?) ON CONFLICT DO NOTHING", edges)


def remove_edge(sql: Sql, edge: Edge) -> None:
    sql.run("DELETE FROM giveway_relations WHERE task_id = ? AND needs_id = ? AND kind = ?", edge)


def by_ids(sql: Sql, ids: Iterable[int]) -> dict[int, Card]:
    statement = f"""SELECT t.id, t.project, t.title, t.flow, t.parent_id, t.done_at, t.run_id,
        r.status, (SELECT default_flow FROM giveway_projects p WHERE p.name = t.project),
        t.cancelled_at, t.priority, t.task_key, t.labels, t.may_repeat
        FROM {_WITH_RUN} WHERE t.id IN ({{ids}})"""
    return {row[0]: Card(*row) for row in rows_for(sql, statement, ids)}


def neighbours(sql: Sql, task_id: int, *, needed: bool, limit: int) -> list[tuple[int, str]]:
    """Return the id and relation of each task that it needs, or that needs it, open ones first."""
    own, other = ("task_id", "needs_id") if needed else ("needs_id", "task_id")
    found: list[tuple[int, str]] = []
    for state in ("IS NULL", "IS NOT NULL"):
        statement = f"""SELECT e.{other}, e.kind
            FROM giveway_relations e JOIN giveway_tasks t ON t.id = e.{other}
            WHERE e.{own} = ? AND t.done_at {state} ORDER BY e.{other} LIMIT ?"""
        found += sql.rows(statement, (task_id, limit - len(found)))
    return found


def needs(sql: Sql, task_ids: Iterable[int], most: int) -> list[Need]:
    """Return up to `most` of each kind of need for each task, with open ones preferred."""
    # The oldest SQLite that is supported has no window functions.
    chosen = f"""SELECT o.id FROM giveway_relations r JOIN giveway_tasks o ON o.id = r.needs_id
        WHERE r.task_id = e.task_id AND r.kind = e.kind
        ORDER BY o.done_at IS NOT NULL, o.id LIMIT {most}"""
    statement = f"""SELECT e.task_id, e.kind, n.id, n.title, n.done_at, n.run_id, t.done_at,
        e.total, n.cancelled_at FROM (
            SELECT task_id, kind, count(*) AS total FROM giveway_relations
            WHERE task_id IN ({{ids}}) GROUP BY task_id, kind
        ) AS e JOIN giveway_tasks t ON t.id = e.task_id
        JOIN giveway_tasks n ON n.id {sql.in_subquery(chosen)} ORDER BY e.task_id, n.id"""
    return [Need(*row) for row in rows_for(sql, statement, task_ids)]

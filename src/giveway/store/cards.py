"""The statements behind the board: tasks without their parameters, each with its latest run."""

from collections.abc import Iterable
from typing import NamedTuple

from giveway.store.database import Row, Sql, rows_for, scalar
from giveway.store.searching import LIVE


class Card(NamedTuple):
    id: int
    project: str
    title: str
    flow: str | None
    parent_id: int | None
    done_at: float | None
    run_id: int | None
    run_status: str | None
    default_flow: str | None


_WITH_RUN = "FROM giveway_tasks t LEFT JOIN giveway_runs r ON r.id = t.run_id"
_CARDS = f"""SELECT t.id, t.project, t.title, t.flow, t.parent_id, t.done_at, t.run_id, r.status,
    (SELECT default_flow FROM giveway_projects p WHERE p.name = t.project) {_WITH_RUN}"""


def by_ids(sql: Sql, ids: Iterable[int]) -> dict[int, Card]:
    return {row[0]: Card(*row) for row in rows_for(sql, _CARDS + " WHERE t.id IN ({ids})", ids)}


def open_after(sql: Sql, project: str | None, after: int, limit: int) -> list[Row]:
    """The id of each open task, and the status of its latest run."""
    of_project, params = _of("t.project", project)
    return sql.rows(
        f"""SELECT t.id, r.status {_WITH_RUN}
        WHERE t.done_at IS NULL AND t.id > ? {of_project} ORDER BY t.id LIMIT ?""",
        (after, *params, limit),
    )


def going(sql: Sql, project: str | None, limit: int) -> list[Row]:
    """As `open_after`, for the open tasks that have a going run."""
    of_project, params = _of("project", project)
    return sql.rows(
        f"""SELECT t.id, r.status FROM (
            SELECT task_id, status FROM giveway_runs
            WHERE {LIVE} AND began_at IS NOT NULL AND task_id + 0 > 0 {of_project} LIMIT ?
        ) AS r JOIN giveway_tasks t ON t.id = r.task_id WHERE t.done_at IS NULL""",
        (*params, limit),
    )


def done_before(sql: Sql, project: str | None, before: int, limit: int) -> list[int]:
    of_project, params = _of("project", project)
    statement = f"""SELECT id FROM giveway_tasks WHERE done_at IS NOT NULL AND id < ? {of_project}
        ORDER BY id DESC LIMIT ?"""
    return [row[0] for row in sql.rows(statement, (before, *params, limit))]


def steps_after(sql: Sql, plan_id: int, after: int, limit: int) -> list[int]:
    statement = "SELECT id FROM giveway_tasks WHERE parent_id = ? AND id > ? ORDER BY id LIMIT ?"
    return [row[0] for row in sql.rows(statement, (plan_id, after, limit))]


def count_steps(sql: Sql, plan_id: int, most: int) -> tuple[int, int]:
    """How many are done, and how many there are."""
    statement = """SELECT count(done_at), count(*)
        FROM (SELECT done_at FROM giveway_tasks WHERE parent_id = ? LIMIT ?) AS steps"""
    done, steps = sql.rows(statement, (plan_id, most))[0]
    return done, steps


def count_open_needs(sql: Sql, task_id: int, most: int) -> int:
    statement = """SELECT count(*) FROM (
        SELECT DISTINCT e.needs_id
        FROM giveway_relations e JOIN giveway_tasks n ON n.id = e.needs_id
        WHERE e.task_id = ? AND n.done_at IS NULL LIMIT ?) AS needs"""
    return int(scalar(sql, statement, (task_id, most)))


def neighbours(sql: Sql, task_id: int, *, needed: bool, limit: int) -> list[Row]:
    """The id and relation of each task that it needs, or that needs it. Open ones come first."""
    own, other = ("task_id", "needs_id") if needed else ("needs_id", "task_id")
    found: list[Row] = []
    for state in ("IS NULL", "IS NOT NULL"):
        found += sql.rows(
            f"""SELECT e.{other}, e.kind
            FROM giveway_relations e JOIN giveway_tasks t ON t.id = e.{other}
            WHERE e.{own} = ? AND t.done_at {state} ORDER BY e.{other} LIMIT ?""",
            (task_id, limit - len(found)),
        )
    return found


class Need(NamedTuple):
    task_id: int
    kind: str
    needs_id: int
    title: str
    done_at: float | None
    run_id: int | None
    own_done_at: float | None
    of_kind: int  # how many the task has, given here or not


def needs(sql: Sql, task_ids: Iterable[int], most: int) -> list[Need]:
    """What the tasks wait on: for each task, the `most` of each kind, with open ones preferred."""
    # No window function: the oldest SQLite that we take has none.
    chosen = f"""SELECT o.id FROM giveway_relations r JOIN giveway_tasks o ON o.id = r.needs_id
        WHERE r.task_id = e.task_id AND r.kind = e.kind
        ORDER BY o.done_at IS NOT NULL, o.id LIMIT {most}"""
    statement = f"""SELECT e.task_id, e.kind, n.id, n.title, n.done_at, n.run_id, t.done_at, e.total
        FROM (
            SELECT task_id, kind, count(*) AS total FROM giveway_relations
            WHERE task_id IN ({{ids}}) GROUP BY task_id, kind
        ) AS e JOIN giveway_tasks t ON t.id = e.task_id
        JOIN giveway_tasks n ON n.id {sql.among(chosen)} ORDER BY e.task_id, n.id"""
    return [Need(*row) for row in rows_for(sql, statement, task_ids)]


def _of(column: str, project: str | None) -> tuple[str, tuple[str, ...]]:
    return ("", ()) if project is None else (f"AND {column} = ?", (project,))

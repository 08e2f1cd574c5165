"""What the board reads: the tasks of its columns, the figures on a card, and a plan's steps."""

from collections.abc import Iterable

from giveway.store import queries, task_search
from giveway.store.database import Row, Sql, rows_for
from giveway.store.task_search import TEXTS, TaskSearch
from giveway.store.tasks import OPEN

_ENDED_AT = "coalesce(done_at, cancelled_at)"
_LATEST_FIRST = f"ORDER BY {_ENDED_AT} DESC, id DESC"


def open_tasks(sql: Sql, search: TaskSearch) -> list[Row]:
    """Return the open tasks that fit, the newest first.

    Each row has the id, the priority, the latest run, that run's status and `may_repeat`.
    """
    where, params = task_search.conditions(search._replace(done=False))
    status = "(SELECT status FROM giveway_runs r WHERE r.id = t.run_id)"
    rows = sql.rows(
        f"""SELECT {TEXTS if search.text else "id"}, priority, run_id,
        CASE WHEN run_id IS NOT NULL THEN {status} END, may_repeat
        FROM giveway_tasks t WHERE {where} ORDER BY id DESC""",
        params,
    )
    if not search.text:
        return rows
    return [(row[0], *row[-4:]) for row in task_search.mentioning(sql, rows, search.text)]


def count_open(sql: Sql, search: TaskSearch) -> int:
    """Count the open tasks that fit all but the search's text."""
    where, params = task_search.conditions(search._replace(done=False))
    return queries.count(sql, f"giveway_tasks t WHERE {where}", params)


def count_ended(sql: Sql, search: TaskSearch) -> int:
    """Count the done and cancelled tasks that fit all but the search's text."""
    return queries.count(sql, *_ended(search))


def ended(sql: Sql, search: TaskSearch, start: int, limit: int) -> list[int]:
    """Return those that have the text among a stretch of the ended tasks, the latest first."""
    source, params = _ended(search)
    statement = f"SELECT {TEXTS if search.text else 'id'} FROM {source} {_LATEST_FIRST}"
    rows = sql.rows(f"{statement} LIMIT ? OFFSET ?", (*params, limit, start))
    if search.text:
        rows = task_search.mentioning(sql, rows, search.text)
    return [row[0] for row in rows]


def all_ended(sql: Sql, search: TaskSearch) -> list[int]:
    """Return all the ended tasks that fit, the latest first, in one pass over the table."""
    where, params = task_search.conditions(search)
    at = f"{_ENDED_AT} + 0"  # Through the index, each row would be looked up apart for its labels.
    source = f"giveway_tasks t WHERE {at} IS NOT NULL AND {where} ORDER BY {at} DESC, id DESC"
    return queries.select_ids(sql, source, params)


def figures(sql: Sql, task_ids: Iterable[int], most: int) -> dict[int, Row]:
    """Count each task's done steps, its steps and its unmet needs, each up to `most`."""
    steps = f"""(SELECT done_at FROM giveway_tasks
        WHERE parent_id = t.id AND cancelled_at IS NULL LIMIT {most}) AS s"""
    # With `=` and no order, PostgreSQL may read the whole index on `needs_id` for each task.
    needs = f"""(SELECT needs_id FROM giveway_relations e WHERE e.task_id BETWEEN t.id AND t.id
        AND (SELECT done_at FROM giveway_tasks n WHERE n.id = e.needs_id) IS NULL
        ORDER BY e.task_id, e.needs_id LIMIT {most}) AS needs"""
    statement = f"""SELECT id, (SELECT count(s.done_at) FROM {steps}),
        (SELECT count(*) FROM {steps}), (SELECT count(DISTINCT needs_id) FROM {needs})
        FROM giveway_tasks t WHERE id IN ({{ids}})"""
    return {row[0]: row[1:] for row in rows_for(sql, statement, task_ids)}


def steps(sql: Sql, plan_id: int) -> list[tuple[int, float | None, float | None]]:
    """Return each step of a plan, with when it was done and when it was cancelled."""
    statement = "SELECT id, done_at, cancelled_at FROM giveway_tasks WHERE parent_id = ?"
    return sql.rows(f"{statement} ORDER BY id", (plan_id,))


def open_steps(sql: Sql, plan_ids: Iterable[int]) -> list[tuple[int, int]]:
    """Return pairs of one of the plans and an open step of it."""
    statement = f"SELECT parent_id, id FROM giveway_tasks WHERE parent_id IN ({{ids}}) AND {OPEN}"
    return rows_for(sql, statement, plan_ids)


def count_waiting_on(sql: Sql, task_id: int) -> int:
    """Count the open tasks that need this one."""
    waiting = "SELECT task_id FROM giveway_relations WHERE needs_id = ?"
    return queries.count(sql, f"giveway_tasks WHERE id IN ({waiting}) AND {OPEN}", (task_id,))


def _ended(search: TaskSearch) -> tuple[str, list[object]]:
    where, params = task_search.conditions(search)
    if search.cancelled:
        # A cancelled task is not done, and saying so lets the small index of those be used.
        return f"giveway_tasks t WHERE done_at IS NULL AND {where}", params
    return f"giveway_tasks t WHERE {_ENDED_AT} IS NOT NULL AND {where}", params

"""The statements behind what people look at."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from giveway.common.status import ENDED, Status
from giveway.store.database import Sql, rows_for, scalar
from giveway.store.tasks import COLUMNS as TASK_COLUMNS
from giveway.store.tasks import TaskRow


class RunRow(NamedTuple):
    id: int
    project: str
    flow: str
    queue: str
    status: str
    priority: int
    position: int
    attempt: int
    worker: str | None
    lent_by: int | None
    created_at: float
    updated_at: float
    began_at: float | None
    ended_at: float | None
    run_key: str | None
    task_id: int | None
    parent_id: int | None
    queued_by_user_id: int | None
    queued_by_text: str | None
    terms: str
    standing: str
    activity: str | None
    jdm_info: str | None
    stop_reason: str | None
    error: str | None
    params: str
    result: str | None


_RUNS = f"SELECT {', '.join(RunRow._fields)} FROM giveway_runs"
_LIVE_IN_QUEUE = "project = ? AND queue = ? AND ended_at IS NULL"
_ENDED_IN_QUEUE = "project = ? AND queue = ? AND ended_at >= ? AND began_at IS NOT NULL"
_IN_ORDER = "ORDER BY priority DESC, position"


def _runs(sql: Sql, rest: str, params: Sequence[Any]) -> list[RunRow]:
    return [RunRow(*row) for row in sql.rows(f"{_RUNS} {rest}", params)]


def runs_by_id(sql: Sql, ids: Iterable[int]) -> list[RunRow]:
    return [RunRow(*row) for row in rows_for(sql, _RUNS + " WHERE id IN ({ids})", ids)]


def newest_runs(
    sql: Sql, filters: dict[str, Any], statuses: Sequence[Status], before: int | None, limit: int
) -> list[RunRow]:
    """`filters` maps column names, which callers fix in their code, to the values wanted."""
    conditions, params = [f"{column} = ?" for column in filters], list(filters.values())
    if statuses:
        conditions.append(f"status IN ({', '.join('?' * len(statuses))})")
        params += map(str, statuses)
        if ENDED.isdisjoint(statuses):
            conditions.append("id IN (SELECT id FROM giveway_runs WHERE ended_at IS NULL)")
    if before is not None:
        conditions.append("id < ?")
        params.append(before)
    where = f"WHERE {' AND '.join(conditions)}" if conditions else ""
    return _runs(sql, f"{where} ORDER BY id DESC LIMIT ?", [*params, limit])


def going_in(sql: Sql, project: str, queue: str, limit: int) -> list[RunRow]:
    rest = f"WHERE {_LIVE_IN_QUEUE} AND began_at IS NOT NULL ORDER BY began_at, id LIMIT ?"
    return _runs(sql, rest, (project, queue, limit))


def queued_in(sql: Sql, project: str, queue: str, limit: int) -> list[RunRow]:
    rest = f"WHERE {_LIVE_IN_QUEUE} AND began_at IS NULL {_IN_ORDER} LIMIT ?"
    return _runs(sql, rest, (project, queue, limit))


def live_of_flow(sql: Sql, project: str, flow: str, skip: int, limit: int) -> list[RunRow]:
    """Going runs first, then queued ones in their order."""
    rest = """WHERE id IN (
            SELECT id FROM giveway_runs WHERE project = ? AND ended_at IS NULL AND flow || '' = ?
            ORDER BY began_at IS NULL, priority DESC, position LIMIT ? OFFSET ?
        ) ORDER BY began_at IS NULL, priority DESC, position"""  # `|| ''`: not the history's index
    return _runs(sql, rest, (project, flow, limit, skip))


def ended_in(sql: Sql, project: str, queue: str, since: float, limit: int) -> list[RunRow]:
    rest = f"WHERE {_ENDED_IN_QUEUE} ORDER BY ended_at DESC, id DESC LIMIT ?"
    return _runs(sql, rest, (project, queue, since, limit))


def count_ended_in(sql: Sql, project: str, queue: str, since: float) -> int:
    statement = f"SELECT count(*) FROM giveway_runs WHERE {_ENDED_IN_QUEUE}"
    return int(scalar(sql, statement, (project, queue, since)))


def count_queued_between(sql: Sql, first: RunRow | None, last: RunRow) -> int:
    """Queued runs of `last`'s queue that are behind `first` and not behind `last`."""
    count = f"SELECT count(*) FROM giveway_runs WHERE {_LIVE_IN_QUEUE} AND began_at IS NULL AND "
    top, start = (2**62, 0) if first is None else (first.priority, first.position)

    def where(condition: str, *params: int) -> int:
        return int(scalar(sql, count + condition, (last.project, last.queue, *params)))

    if top == last.priority:
        return where("priority = ? AND position > ? AND position <= ?", top, start, last.position)
    return (
        where("priority = ? AND position > ?", top, start)
        + where("priority < ? AND priority > ?", top, last.priority)
        + where("priority = ? AND position <= ?", last.priority, last.position)
    )


def live_counts(sql: Sql, by: str) -> dict[tuple[str, str], tuple[int, int]]:
    """Going and queued runs, by project and either "queue" or "flow"."""
    rows = sql.rows(
        f"""SELECT project, {by}, count(began_at), count(*) FROM giveway_runs
        WHERE ended_at IS NULL GROUP BY project, {by}"""
    )
    return {(project, name): (going, live - going) for project, name, going, live in rows}


def child_counts(sql: Sql, parent_ids: Iterable[int]) -> dict[int, dict[str, int]]:
    statement = """SELECT parent_id, status, count(*) FROM giveway_runs
        WHERE parent_id IN ({ids}) GROUP BY parent_id, status"""
    counts: dict[int, dict[str, int]] = {}
    for parent_id, status, count in rows_for(sql, statement, parent_ids):
        counts.setdefault(parent_id, {})[status] = count
    return counts


def tasks_after(
    sql: Sql, filters: dict[str, Any], done: bool | None, after: int, limit: int
) -> list[TaskRow]:
    conditions = ["id > ?", *(f"{column} = ?" for column in filters)]
    if done is not None:
        conditions.append("done_at IS NOT NULL" if done else "done_at IS NULL")
    rows = sql.rows(
        f"""SELECT {TASK_COLUMNS} FROM giveway_tasks
        WHERE {" AND ".join(conditions)} ORDER BY id LIMIT ?""",
        [after, *filters.values(), limit],
    )
    return [TaskRow(*row) for row in rows]

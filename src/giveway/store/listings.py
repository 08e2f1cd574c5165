"""The statements behind what people look at."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from giveway.common.status import Status
from giveway.store import backlogs, searching
from giveway.store.database import Row, Sql, rows_for, scalar
from giveway.store.runs import PARAMS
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


_COLUMNS = {name: name for name in RunRow._fields} | {"params": PARAMS}
LISTED_VALUE = 2**15  # characters; a list has '' for a longer value, or a page could take gigabytes
_LISTED = {
    name: f"CASE WHEN length({it}) > {LISTED_VALUE} THEN '' ELSE {it} END"
    for name, it in _COLUMNS.items()
    if name in ("params", "result")
}
_RUNS = f"SELECT {', '.join((_COLUMNS | _LISTED).values())} FROM giveway_runs"
_LIVE_IN_QUEUE = "project = ? AND queue = ? AND ended_at IS NULL"
_ENDED_IN_QUEUE = "project = ? AND queue = ? AND ended_at >= ? AND began_at IS NOT NULL"
_LIVE_OF_FLOW = "project = ? AND flow = ? AND ended_at IS NULL"
_NEAR_THE_END = 1000  # runs
# With began_at, though it is null in all of them, or PostgreSQL would sort the whole queue.
_IN_ORDER = "ORDER BY began_at, priority DESC, position"


def _runs(sql: Sql, rest: str, params: Sequence[Any]) -> list[RunRow]:
    return [RunRow(*row) for row in sql.rows(f"{_RUNS} {rest}", params)]


def _ids(sql: Sql, rest: str, params: Sequence[Any]) -> list[int]:
    return [row[0] for row in sql.rows(f"SELECT id FROM giveway_runs {rest}", params)]


def runs_by_id(sql: Sql, ids: Iterable[int]) -> list[RunRow]:
    return [RunRow(*row) for row in rows_for(sql, _RUNS + " WHERE id IN ({ids})", ids)]


def whole_values(sql: Sql, run_id: int) -> tuple[str, str | None]:
    statement = f"SELECT {PARAMS}, result FROM giveway_runs WHERE id = ?"
    params, result = sql.rows(statement, (run_id,))[0]
    return params, result


def clipped_runs(sql: Sql, ids: Iterable[int], width: int) -> list[RunRow]:
    """With only the beginning of each value that a user can make as long as they like."""
    columns = ", ".join(
        f"substr({it}, 1, {width})" if name in ("params", "result", "error", "jdm_info") else it
        for name, it in _COLUMNS.items()
    )
    statement = f"SELECT {columns} FROM giveway_runs WHERE id IN ({{ids}})"
    return [RunRow(*row) for row in rows_for(sql, statement, ids)]


def newest_runs(
    sql: Sql, filters: dict[str, Any], statuses: Sequence[Status], before: int | None, limit: int
) -> list[RunRow]:
    """`filters` maps column names, which callers fix in their code, to the values wanted."""
    found = runs_by_id(sql, searching.newest_ids(sql, filters, statuses, before, limit))
    return sorted(found, key=lambda row: -row.id)


def going_in(sql: Sql, project: str, queue: str, limit: int) -> list[RunRow]:
    rest = f"WHERE {_LIVE_IN_QUEUE} AND began_at IS NOT NULL ORDER BY began_at, id LIMIT ?"
    return _runs(sql, rest, (project, queue, limit))


def queued_in(sql: Sql, project: str, queue: str, limit: int) -> list[RunRow]:
    rest = f"WHERE {_LIVE_IN_QUEUE} AND began_at IS NULL {_IN_ORDER} LIMIT ?"
    return _runs(sql, rest, (project, queue, limit))


def live_of_flow(sql: Sql, project: str, flow: str, skip: int, limit: int) -> list[RunRow]:
    ids = live_ids_of_flow(sql, project, flow, skip, limit)
    found = {row.id: row for row in runs_by_id(sql, ids)}
    return [found[run_id] for run_id in ids]


def live_ids_of_flow(sql: Sql, project: str, flow: str, skip: int, limit: int) -> list[int]:
    """Going runs first, then queued ones in their order."""
    rest = f"""WHERE {_LIVE_OF_FLOW}
        ORDER BY began_at IS NULL, priority DESC, position LIMIT ? OFFSET ?"""
    return _ids(sql, rest, (project, flow, limit, skip))


def ended_in(sql: Sql, project: str, queue: str, since: float, limit: int) -> list[RunRow]:
    rest = f"WHERE {_ENDED_IN_QUEUE} ORDER BY ended_at DESC, id DESC LIMIT ?"
    return _runs(sql, rest, (project, queue, since, limit))


def queued_ids(sql: Sql, project: str, queue: str, skip: int, limit: int) -> list[int]:
    rest = f"WHERE {_LIVE_IN_QUEUE} AND began_at IS NULL {_IN_ORDER} LIMIT ? OFFSET ?"
    return _ids(sql, rest, (project, queue, limit, skip))


def ended_ids(sql: Sql, project: str, queue: str, since: float, limit: int) -> list[int]:
    rest = f"WHERE {_ENDED_IN_QUEUE} ORDER BY ended_at DESC, id DESC LIMIT ?"
    return _ids(sql, rest, (project, queue, since, limit))


def going_slots(
    sql: Sql, project: str, queue: str, *, released: bool, limit: int
) -> dict[int, int | None]:
    """Going runs with or without a slot in the queue, each with the run whose slot it began on."""
    statement = f"""SELECT id, lent_by FROM giveway_runs
        WHERE {_LIVE_IN_QUEUE} AND began_at IS NOT NULL
        AND standing {"" if released else "NOT"} LIKE ? ORDER BY began_at LIMIT ?"""
    return dict(sorted(sql.rows(statement, (project, queue, '%"released":true%', limit))))


def count_ended_in(sql: Sql, project: str, queue: str, since: float, most: int = 2**62) -> int:
    statement = f"""SELECT count(*)
        FROM (SELECT 1 FROM giveway_runs WHERE {_ENDED_IN_QUEUE} LIMIT ?) AS ended"""
    return int(scalar(sql, statement, (project, queue, since, most)))


def count_needing_a_person(sql: Sql, most: int) -> int:
    statement = f"""SELECT count(*) FROM (
        SELECT 1 FROM giveway_runs WHERE {searching.TROUBLE} AND status = 'needs_you' LIMIT ?
    ) AS needing"""
    return int(scalar(sql, statement, (most,)))


def last_ended(sql: Sql, project: str, flow: str, limit: int) -> list[Row]:
    """The id, status and end of the flow's newest runs that have ended."""
    # With `flow = ?`, PostgreSQL may walk the primary key instead, through the whole backlog.
    statement = """SELECT id, status, ended_at FROM giveway_runs
        WHERE flow BETWEEN ? AND ? AND project = ? AND ended_at IS NOT NULL
        ORDER BY flow DESC, id DESC LIMIT ?"""
    return sql.rows(statement, (flow, flow, project, limit))


def place_in_line(sql: Sql, row: RunRow) -> int:
    """The first is 1. In a long queue, that of a run near the end is counted from there."""
    if (length := backlogs.length(sql, row.project, row.queue)) is not None:
        later = f"SELECT 1 FROM giveway_runs WHERE {_LIVE_IN_QUEUE} AND began_at IS NULL AND"
        statement = f"""SELECT count(*) FROM (
            {later} priority = ? AND position > ? UNION ALL {later} priority < ? LIMIT ?
        ) AS later"""
        rank = row.project, row.queue, row.priority
        count = int(scalar(sql, statement, (*rank, row.position, *rank, _NEAR_THE_END)))
        if count < _NEAR_THE_END:
            return length - count
    return count_queued_between(sql, None, row)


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
    # One project at a time: counting by flow has to sort, and a single column sorts much faster.
    statement = f"""SELECT {by}, count(began_at), count(*)
        FROM giveway_runs WHERE project = ? AND ended_at IS NULL GROUP BY 1"""
    return {
        (project, name): (going, live - going)
        for (project,) in sql.rows("SELECT name FROM giveway_projects")
        for name, going, live in sql.rows(statement, (project,))
    }


def count_live_of_flow(sql: Sql, project: str, flow: str) -> tuple[int, int]:
    """Going, and queued."""
    statement = f"SELECT count(began_at), count(*) FROM giveway_runs WHERE {_LIVE_OF_FLOW}"
    going, live = sql.rows(statement, (project, flow))[0]
    return going, live - going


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

"""When a run's children, its steps and the other runs of its queue began and ended.

The rows are structs, since thousands of tuples would keep the garbage collector busy.
"""

from msgspec import Struct

from giveway.store.database import Sql, rows_for
from giveway.store.queries import columns, select
from giveway.store.run_rows import FINISHED, LIVE

_OF_QUEUE = "giveway_runs WHERE project = ? AND queue = ?"


class Child(Struct, gc=False):
    id: int
    status: str
    began_at: float | None
    ended_at: float | None


class Neighbour(Struct, gc=False):
    id: int
    lent_by: int | None
    parent_id: int | None
    task_id: int | None
    began_at: float
    ended_at: float | None


class Step(Struct, gc=False):
    id: int  # This is its outcome's `seq`.
    status: str
    began_at: float
    ended_at: float
    name: str
    kind: str


def children(sql: Sql, parent_id: int, created_before: float, limit: int) -> list[Child]:
    """Return a run's newest children."""
    source = "giveway_runs WHERE parent_id = ? AND created_at < ? ORDER BY parent_id DESC, id DESC"
    return select(sql, Child, f"{source} LIMIT ?", (parent_id, created_before, limit))


def by_ids(sql: Sql, ids: list[int]) -> list[Child]:
    statement = f"SELECT {columns(Child)} FROM giveway_runs WHERE id IN ({{ids}})"
    return [Child(*row) for row in rows_for(sql, statement, ids)]


def children_before_retry(
    sql: Sql, parent_id: int, since: float, limit: int
) -> list[tuple[Child, str]]:
    """Return the attempts of children that were retried since a time, each with its queue.

    A child's later attempts come first.
    """
    statement = """SELECT r.id, a.status, a.began_at, a.ended_at, r.queue
        FROM giveway_runs r JOIN giveway_attempts a ON a.run_id = r.id
        WHERE r.parent_id = ? AND a.retried_at >= ? ORDER BY r.id DESC, a.number DESC LIMIT ?"""
    rows = sql.rows(statement, (parent_id, since, limit))
    return [(Child(*row[:-1]), row[-1]) for row in rows]


def going_since(sql: Sql, project: str, queue: str, start: float, limit: int) -> list[Neighbour]:
    source = f"{_OF_QUEUE} AND {LIVE} AND began_at >= ? ORDER BY began_at DESC LIMIT ?"
    return select(sql, Neighbour, source, (project, queue, start, limit))


def ended_between(
    sql: Sql, project: str, queue: str, start: float, end: float, limit: int
) -> list[Neighbour]:
    source = f"""{_OF_QUEUE} AND {FINISHED} AND ended_at >= ? AND ended_at <= ?
        ORDER BY ended_at DESC LIMIT ?"""
    return select(sql, Neighbour, source, (project, queue, start, end, limit))


def latest_outcomes(sql: Sql, run_id: int, limit: int) -> list[Step]:
    source = "giveway_outcomes WHERE run_id = ? ORDER BY seq DESC LIMIT ?"
    return select(sql, Step, source, (run_id, limit), id="seq", began_at="started_at")

"""When a run's children and steps began and ended."""

from typing import NamedTuple

from giveway.store.database import Sql
from giveway.store.queries import select


class Child(NamedTuple):
    id: int
    status: str
    began_at: float | None
    ended_at: float | None


class Step(NamedTuple):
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


def latest_outcomes(sql: Sql, run_id: int, limit: int) -> list[Step]:
    source = "giveway_outcomes WHERE run_id = ? ORDER BY seq DESC LIMIT ?"
    return select(sql, Step, source, (run_id, limit), id="seq", began_at="started_at")

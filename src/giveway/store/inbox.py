"""Runs that were stored by their starter, and that no scheduler has seen yet."""

from collections.abc import Iterable

from giveway.store.database import Sql

AT_ONCE = 10_000  # runs; a backlog that was started with no scheduler need not fit in memory


def add(sql: Sql, run_ids: Iterable[int]) -> None:
    sql.run_many("INSERT INTO giveway_inbox VALUES (?)", [(run_id,) for run_id in run_ids])
    sql.ring()


def oldest() -> str:
    return f"SELECT run_id FROM giveway_inbox ORDER BY run_id LIMIT {AT_ONCE}"


def has_runs(sql: Sql) -> bool:
    return sql.row("SELECT 1 FROM giveway_inbox LIMIT 1") is not None


def remove(sql: Sql, run_ids: Iterable[int]) -> None:
    """It is consumed by deleting rather than by a cursor, since ids need not commit in order."""
    sql.run_many("DELETE FROM giveway_inbox WHERE run_id = ?", [(run_id,) for run_id in run_ids])

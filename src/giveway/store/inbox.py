"""Runs that were stored by their starter, and that no scheduler has seen yet."""

from collections.abc import Iterable

from giveway.store.database import Sql


def add(sql: Sql, run_ids: Iterable[int]) -> None:
    sql.run_many("INSERT INTO giveway_inbox VALUES (?)", [(run_id,) for run_id in run_ids])


def has_runs(sql: Sql) -> bool:
    return sql.row("SELECT 1 FROM giveway_inbox LIMIT 1") is not None


def take(sql: Sql) -> list[int]:
    """By deleting rather than by a cursor, since ids need not commit in order."""
    return sorted(run_id for (run_id,) in sql.rows("DELETE FROM giveway_inbox RETURNING run_id"))

"""Runs that were stored by their starter, and that no scheduler has seen yet."""

from collections.abc import Iterable

from giveway.store.database import Sql

RUN_IDS = "SELECT run_id FROM giveway_inbox"


def add(sql: Sql, run_ids: Iterable[int]) -> None:
    sql.run_many("INSERT INTO giveway_inbox VALUES (?)", [(run_id,) for run_id in run_ids])
    sql.ring()


def has_runs(sql: Sql) -> bool:
    return sql.row(f"{RUN_IDS} LIMIT 1") is not None


def remove(sql: Sql, run_ids: Iterable[int]) -> None:
    """It is consumed by deleting rather than by a cursor, since ids need not commit in order."""
    sql.run_many("DELETE FROM giveway_inbox WHERE run_id = ?", [(run_id,) for run_id in run_ids])

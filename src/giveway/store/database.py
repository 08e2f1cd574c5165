"""The seam between the SQL and the database that runs it."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = tuple[Any, ...]


class Sql(Protocol):
    """One transaction. Statements mark their parameters with `?`."""

    def run(self, statement: str, params: Sequence[Any] = ()) -> None: ...

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def rows(self, statement: str, params: Sequence[Any] = ()) -> list[Row]: ...

    def stream(self, statement: str, params: Sequence[Any] = ()) -> Iterable[Row]: ...

    def row(self, statement: str, params: Sequence[Any] = ()) -> Row | None: ...

    def has_table(self, name: str) -> bool: ...


class Database(Protocol):
    """Safe to share between threads, and across a fork. Faults surface as `StorageError`."""

    name: str  # for messages

    def reading(self) -> AbstractContextManager[Sql]:
        """One consistent view."""

    def writing(self) -> AbstractContextManager[Sql]:
        """Holds the write lock from the start, and is on disk when the block ends."""

    def is_fault(self, error: Exception) -> bool:
        """Whether an error inside a transaction is the database's, and so a `StorageError`."""

    def close(self) -> None: ...


_IDS_AT_ONCE = 500


def rows_for(sql: Sql, statement: str, ids: Iterable[int]) -> list[Row]:
    """Run a statement whose `{ids}` stands for a list of any length."""
    wanted = list(ids)
    found = []
    for start in range(0, len(wanted), _IDS_AT_ONCE):
        some = wanted[start : start + _IDS_AT_ONCE]
        found += sql.rows(statement.format(ids=",".join("?" * len(some))), some)
    return found


def scalar(sql: Sql, statement: str, params: Sequence[Any] = ()) -> Any:
    row = sql.row(statement, params)
    return None if row is None else row[0]

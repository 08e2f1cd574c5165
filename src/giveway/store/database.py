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

    def rows_for(self, statement: str, ids: Sequence[int]) -> list[Row]: ...

    def among(self, subquery: str) -> str:
        """`IN (subquery)`, for a subquery of few rows."""

    def has_table(self, name: str) -> bool: ...

    def columns(self, table: str) -> list[str]: ...

    def damage(self) -> list[str]:
        """What the database's own check of its files finds."""

    def renumber(self) -> None:
        """After rows were copied in with their ids: go on from the highest."""

    def new_run_ids(self, count: int, last: int | None) -> Sequence[int]:
        """`last` is the highest id so far, if the caller knows it."""

    def post_run(self, columns: str, values: Sequence[Any]) -> int | None:
        """Number one run, store it, put it in the inbox and commit, in one round trip.

        Answers its id, which is its position too. Or None, having done nothing.
        """

    def claim(self, name: str, *, wait: bool) -> bool:
        """Lock a name until the transaction ends, against others that only post."""

    def ring(self) -> None:
        """At the commit, tell the scheduler to look at the inbox, if there is a way to."""


class Database(Protocol):
    """Safe to share between threads, and across a fork. Faults surface as `StorageError`."""

    name: str  # for messages
    location: str  # for opening it again; it may hold a password
    # Whether `posting` can commit during another's `writing`. Then plain starts go through the
    # inbox, which is otherwise nearly always empty.
    posts_beside_writing: bool

    def reading(self) -> AbstractContextManager[Sql]:
        """One consistent view."""

    def writing(self) -> AbstractContextManager[Sql]:
        """Holds the write lock from the start, and is on disk when the block ends."""

    def posting(self) -> AbstractContextManager[Sql]:
        """For adding rows that depend on no others."""

    def is_fault(self, error: Exception) -> bool:
        """Whether an error inside a transaction is the database's, and so a `StorageError`."""

    def close(self) -> None: ...


class Deposed(Exception):
    """The scheduler's term is over, and what it had not committed is void."""


def rows_for(sql: Sql, statement: str, ids: Iterable[int]) -> list[Row]:
    """Run a statement whose `IN ({ids})` stands for a list of any length."""
    wanted = list(ids)
    return sql.rows_for(statement, wanted) if wanted else []


def scalar(sql: Sql, statement: str, params: Sequence[Any] = ()) -> Any:
    row = sql.row(statement, params)
    return None if row is None else row[0]

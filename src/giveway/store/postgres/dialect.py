"""What the store says differently to PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from giveway.store.database import Row

# A lock's number, from its name. By the tables and not the current schema: two search paths may
# lead to the same tables, and two schemas hold two installations.
LOCK_KEY = "hashtextextended(?, coalesce(to_regclass('giveway_meta')::oid::bigint, 0))"
RING = "SELECT pg_notify(?, '')"
_STREAMED_AT_ONCE = 2000


class PostgresSql(ABC):
    """The dialect, whoever's connection it is."""

    @abstractmethod
    def run(self, statement: str, params: Sequence[Any] = ()) -> None: ...

    @abstractmethod
    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def rows(self, statement: str, params: Sequence[Any] = ()) -> list[Row]: ...

    def stream(self, statement: str, params: Sequence[Any] = ()) -> Iterable[Row]:
        self.run(f"DECLARE giveway_stream NO SCROLL CURSOR FOR {statement}", params)
        # Named after the statement: a prepared FETCH keeps the columns that it first had.
        fetch = f"FETCH {_STREAMED_AT_ONCE} FROM giveway_stream /* {hash(statement)} */"
        while rows := self.rows(fetch):
            yield from rows
        self.run("CLOSE giveway_stream")

    def row(self, statement: str, params: Sequence[Any] = ()) -> Row | None:
        found = self.rows(statement, params)
        return found[0] if found else None

    def rows_for(self, statement: str, ids: Sequence[int]) -> list[Row]:
        array = "{" + ",".join(map(str, ids)) + "}"
        return self.rows(statement.replace("IN ({ids})", "= ANY(?)"), (array,))

    def among(self, subquery: str) -> str:
        # As an array, the planner never joins it to a whole table on the word of stale statistics.
        return f"= ANY(ARRAY({subquery}))"

    def has_table(self, name: str) -> bool:
        # Not `to_regclass`: its cache misses a table that was made while this waited for a lock.
        statement = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return self.row(statement, (name,)) is not None

    def columns(self, table: str) -> list[str]:
        statement = """SELECT attname::text FROM pg_attribute
            WHERE attrelid = ?::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        return [name for (name,) in self.rows(statement, (table,))]

    def damage(self) -> list[str]:
        return []  # its files are the server's to check, with pg_amcheck

    def renumber(self) -> None:
        self.run("SELECT setval('giveway_run_ids', max(id)) FROM giveway_runs")
        for table in ("giveway_projects", "giveway_flows", "giveway_users", "giveway_tokens"):
            self.run(
                f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"
            )

    def new_run_ids(self, count: int, last: int | None) -> Sequence[int]:
        # With the count out of the planner's sight, the server keeps its plan.
        statement = "SELECT nextval('giveway_run_ids') FROM generate_series(1, (SELECT ?::bigint))"
        return [row[0] for row in self.rows(statement, (count,))]

    def claim(self, name: str, *, wait: bool) -> bool:
        # Not an advisory lock: each takes a place in a table that the whole server shares.
        function = "giveway_claim" if wait else "giveway_try_claim"
        return bool(self.rows(f"SELECT 1 WHERE {function}(hashtextextended(?, 0))", (name,)))

    def post_run(self, columns: str, values: Sequence[Any]) -> int | None:
        return None

    def ring(self, address: str = "") -> None:
        self.run(RING, (channel(address),))


def channel(address: str) -> str:
    """One for each address, so that a ring wakes no other process. "" is the inbox's."""
    return f"giveway_{address}"

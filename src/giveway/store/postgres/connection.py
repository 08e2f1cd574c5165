"""One PostgreSQL connection, and as a context manager one transaction on it.

Writes are held back and sent with the next read or the commit, in one pipeline, so a transaction
costs a round trip for each read and one more. It speaks psycopg's libpq layer directly: a cursor
for each row of a batch cost more than the server's work on it.
"""

import select
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from types import TracebackType
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from giveway.common.errors import StorageError
from giveway.store.database import Row

Statement = tuple[str, Sequence[Any]]

CHANNEL = "giveway"
_MAX_PREPARED = 500
_STREAMED_AT_ONCE = 2000
_MAX_HELD_BACK = 2000  # statements, so that a large batch is not built in memory twice over
_ERRORS = (pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.BAD_RESPONSE)
# Classes of SQLSTATE that come from what we sent: data, constraints, and limits on sizes.
_OUR_MISTAKES = ("22", "23", "54")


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
        statement = "SELECT nextval('giveway_run_ids') FROM generate_series(1, ?::bigint)"
        return [row[0] for row in self.rows(statement, (count,))]

    def claim(self, name: str, *, wait: bool) -> bool:
        return bool(self.rows(claim_statement(wait), (name,)))

    def ring(self, address: str = "") -> None:
        self.run(f"SELECT pg_notify('{CHANNEL}', ?)", (address,))


class Connection(PostgresSql):
    def __init__(
        self, connect: Callable[[], "psycopg.Connection[Any]"], idle: list["Connection"]
    ) -> None:
        self._connect = connect
        self._idle = idle
        self._session: psycopg.Connection[Any] | None = None
        self._prepared: dict[str, bytes] = {}
        self._is_direct = False
        self._held_back: list[Statement] = []
        self._has_begun = self._needs_commit = False

    def begin(self, opening: Sequence[Statement]) -> "Connection":
        self._held_back, self._has_begun = list(opening), False
        self._needs_commit = bool(opening)
        return self

    def __enter__(self) -> "Connection":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if error is None:
                if self._needs_commit:
                    self._held_back.append(("COMMIT", ()))
                if self._held_back:
                    self._exchange(may_repeat=False)
        except psycopg.Error as failure:
            error = failure
            if not is_fault(failure):
                raise
        finally:
            self._tidy()
            self._idle.append(self)
        if error is not None and is_fault(error):
            raise explain(error) from None

    def run(self, statement: str, params: Sequence[Any] = ()) -> None:
        self._held_back.append((statement, params))

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self._held_back.append((statement, row))
            if len(self._held_back) >= _MAX_HELD_BACK:
                self._exchange()

    def rows(self, statement: str, params: Sequence[Any] = ()) -> list[Row]:
        self._held_back.append((statement, params))
        result = self._exchange()
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def listen(self) -> int | None:
        """A descriptor that is readable when someone rings; None through a pooler, which would
        hand the session that listens to another client."""
        self.rows("SELECT 1")
        if not self._is_direct:
            return None
        self.rows(f"LISTEN {CHANNEL}")
        assert self._session is not None
        return self._session.fileno()

    def rings(self) -> set[str]:
        """The addresses that were rung since the last call."""
        assert self._session is not None
        libpq, rung = self._session.pgconn, set()
        libpq.consume_input()
        while (notice := libpq.notifies()) is not None:
            rung.add(notice.extra.decode())
        return rung

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()

    def _open(self) -> "psycopg.Connection[Any]":
        session = self._connect()
        # A pooler makes up the process id that it gives at the start.
        real = session.execute("SELECT pg_backend_pid()").fetchone()
        self._is_direct = real == (session.info.backend_pid,)
        self._loader = Transformer(session)
        self._prepared = {}
        self._session = session
        session.pgconn.enter_pipeline_mode()
        return session

    def _exchange(self, *, may_repeat: bool = True) -> pq.abc.PGresult:
        """Send what was held back, and answer the last result."""
        statements, self._held_back = self._held_back, []
        if not self._has_begun and self._session is not None and self._has_hung_up():
            self.close()
        is_stale = may_repeat and not self._has_begun and self._needs_commit and self._session
        self._has_begun = True
        try:
            return self._pipeline(statements)
        except psycopg.OperationalError:
            if not is_stale or (self._session and not self._session.closed):
                raise
        # The connection had died while idle. Nothing of this transaction can have been kept.
        self.close()
        return self._pipeline(statements)

    def _has_hung_up(self) -> bool:
        assert self._session is not None
        try:
            while _ready(self._session.pgconn.socket, select.POLLIN, 0):
                self._session.pgconn.consume_input()
        except psycopg.OperationalError:
            return True
        return False

    def _pipeline(self, statements: list[Statement]) -> pq.abc.PGresult:
        libpq = (self._session or self._open()).pgconn
        prepared, known = self._prepared, len(self._prepared)
        for statement, params in statements:
            values = [None if value is None else _as_text(value) for value in params]
            name = prepared.get(statement)
            if name is None and self._is_direct and len(prepared) < _MAX_PREPARED:
                name = prepared[statement] = b"giveway_%d" % len(prepared)
                libpq.send_prepare(name, _numbered(statement))
            if name is None:
                libpq.send_query_params(_numbered(statement), values)
            else:
                libpq.send_query_prepared(name, values)
        libpq.pipeline_sync()
        while libpq.flush():
            _ready(libpq.socket, select.POLLIN | select.POLLOUT)
            libpq.consume_input()
        last = failed = None
        while True:
            while libpq.is_busy():
                _ready(libpq.socket, select.POLLIN)
                libpq.consume_input()
            result = libpq.get_result()
            if result is None:
                if libpq.status == pq.ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                break
            elif result.status in _ERRORS:
                failed = failed or result
            else:
                last = result
        if failed is not None:
            if len(prepared) > known:
                self.close()  # which of the new ones the server has is no longer known
            raise psycopg.errors.error_from_result(failed)
        assert last is not None
        return last

    def _tidy(self) -> None:
        session = self._session
        if session is None or session.pgconn.transaction_status == pq.TransactionStatus.IDLE:
            return
        if session.pgconn.transaction_status != pq.TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self._pipeline([("ROLLBACK", ())])
                return
        self.close()


def claim_statement(wait: bool) -> str:
    key = "hashtextextended(current_schema() || ' giveway ' || ?, 0)"
    return (
        f"SELECT pg_advisory_xact_lock({key})"
        if wait
        else f"SELECT 1 WHERE pg_try_advisory_xact_lock({key})"
    )


@lru_cache(maxsize=1024)
def _numbered(statement: str) -> bytes:
    first, *rest = statement.split("?")
    return (first + "".join(f"${n}{part}" for n, part in enumerate(rest, 1))).encode()


def is_fault(error: BaseException) -> bool:
    return isinstance(error, psycopg.Error) and (error.sqlstate or "")[:2] not in _OUR_MISTAKES


def explain(error: BaseException) -> StorageError:
    cause = " ".join(str(error).split("\n")[0].split())
    return StorageError(f"PostgreSQL: {cause.removesuffix('.')}.")


def _as_text(value: object) -> bytes:
    if isinstance(value, bytes):
        return b"\\x" + value.hex().encode()
    # Stored text never holds NUL, so one in a search must match nothing, and not cut it short.
    return str(value).replace("\0", "\N{REPLACEMENT CHARACTER}").encode()


def _ready(fd: int, events: int, timeout: float | None = None) -> bool:
    poll = select.poll()
    poll.register(fd, events)
    return bool(poll.poll(timeout))

"""One PostgreSQL connection, and as a context manager one transaction on it.

Writes are held back and sent with the next read or the commit, in one pipeline, so a transaction
costs a round trip for each read and one more. It speaks psycopg's libpq layer directly: a cursor
for each row of a batch cost more than the server's work on it.
"""

import math
import os
import select
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from giveway.common import forking
from giveway.common.errors import StorageError
from giveway.store.database import Row
from giveway.store.postgres.dialect import RING, PostgresSql, channel
from giveway.store.postgres.statements import Statement, as_text, for_rows, numbered

BEGIN: Statement = ("BEGIN ISOLATION LEVEL READ COMMITTED", ())
BEGIN_READING: Statement = ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ())

ECHO = 0.01  # seconds after a ring at the inbox, when the scheduler looks there once more
_FRESH = 1.0  # seconds after its last answer for which a connection is taken to be alive
_MAX_PREPARED = 500
_MAX_HELD_BACK = 250  # statements, so that a large batch is not built in memory twice over
_ERRORS = (pq.ExecStatus.FATAL_ERROR.value, pq.ExecStatus.BAD_RESPONSE.value)
_LOST = pq.ConnStatus.BAD.value
_SYNC = pq.ExecStatus.PIPELINE_SYNC.value
# Classes of SQLSTATE that come from what we sent: data, constraints, and limits on sizes.
_OUR_MISTAKES = ("22", "23", "54")

# A prepared statement keeps its plan, and one made for a small table would scan it for each row
# of a large batch. Every frequent statement has an index, so the planner is told to use it.
_SETTLE_IN = """SELECT set_config('enable_seqscan', 'off', false),
    set_config('enable_bitmapscan', 'off', false), set_config('jit', 'off', false),
    set_config('default_transaction_isolation', 'read committed', false),
    set_config('extra_float_digits', '3', false)"""

_inherited: list["psycopg.Connection[Any]"] = []


class Connection(PostgresSql):
    def __init__(
        self,
        connect: Callable[[], "psycopg.Connection[Any]"],
        give_back: Callable[["Connection"], None] = lambda _: None,
    ) -> None:
        self._connect = connect
        self._give_back = give_back
        self._session: psycopg.Connection[Any] | None = None
        self._prepared: dict[str, bytes] = {}
        self._is_direct = False
        self._held_back: list[Statement] = []
        self._rings: list[Statement] = []
        self._rang_at = 0.0  # at the inbox
        self._heard_at = -math.inf
        self._unrung: Statement | None = None
        self._results: list[pq.abc.PGresult] = []  # of the last pipeline, up to its first error
        self._has_begun = self._needs_commit = self._only_reads = False
        forking.disown_in_children(self)

    def begin(self, opening: Sequence[Statement]) -> "Connection":
        self._held_back, self._rings, self._has_begun = list(opening), [], False
        self._unrung = None
        self._needs_commit, self._only_reads = bool(opening), BEGIN_READING in opening
        return self

    def __enter__(self) -> "Connection":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._commit()
                self._ring_if_late()
        except psycopg.Error as failure:
            error = failure
            if not is_fault(failure):
                raise
        finally:
            self._tidy()
            self._give_back(self)
        if error is not None and is_fault(error):
            raise explain(error) from None

    def run(self, statement: str, params: Sequence[Any] = ()) -> None:
        self._held_back.append((statement, params))

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        for joined in for_rows(statement, rows):
            self._held_back.append(joined)
            if len(self._held_back) >= _MAX_HELD_BACK:
                self._exchange()

    def rows(self, statement: str, params: Sequence[Any] = ()) -> list[Row]:
        self._held_back.append((statement, params))
        self._exchange()
        result = self._results.pop()
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def post_run(self, columns: str, values: Sequence[Any]) -> int | None:
        # A connection that died unnoticed is replaced at a first round trip, but not at a commit.
        if time.monotonic() - self._heard_at > _FRESH:
            return None
        self.run(_post_statement(columns), values)
        self.ring()
        self._commit()
        return int(next(found for found in self._results if found.ntuples).get_value(0, 0) or 0)

    def ring(self, address: str = "") -> None:
        # After the commit: transactions that notify hold one lock of the server's while they wait
        # for the disk. Should the ring be lost, listeners also look once a second.
        ring, now = (RING, (channel(address),)), time.monotonic()
        if not self._needs_commit:
            self._held_back.append(ring)
        elif not address and now - self._rang_at < ECHO / 2:
            self._unrung = ring
        else:
            self._rings.append(ring)
            self._rang_at = self._rang_at if address else now

    def listen(self, addresses: Iterable[str]) -> int | None:
        """A descriptor that is readable when one of these is rung; None through a pooler, which
        would hand the session that listens to another client."""
        self.rows("SELECT 1")
        if not self._is_direct:
            return None
        for address in addresses:
            self.rows(f"LISTEN {channel(address)}")
        assert self._session is not None
        return self._session.fileno()

    def rings(self) -> set[str]:
        """The addresses that were rung since the last call."""
        assert self._session is not None
        libpq, rung = self._session.pgconn, set()
        libpq.consume_input()
        while (notice := libpq.notifies()) is not None:
            rung.add(notice.relname.decode().removeprefix(channel("")))
        return rung

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()

    def disown(self) -> None:
        """Closing it would end the parent's session; keeping its socket would prolong that."""
        session, self._session = self._session, None
        if session is not None:
            _inherited.append(session)
            with suppress(psycopg.Error, OSError):
                os.close(session.fileno())

    def _commit(self) -> None:
        if self._needs_commit:
            self._held_back += [("COMMIT", ()), *self._rings]
        if not self._held_back:
            return
        self._results = []
        try:
            self._exchange(may_repeat=False)
        except psycopg.Error as failure:
            if any(result.command_status == b"COMMIT" for result in self._results):
                return  # only a ring has failed
            if failure.sqlstate is None and not self._only_reads:
                raise StorageError(
                    f"{explain(failure)} This happened during a commit, which may or may not "
                    "have taken effect."
                ) from None
            raise
        finally:
            self._needs_commit = False

    def _ring_if_late(self) -> None:
        """A start that has committed within the echo of the last ring needs none of its own."""
        if self._unrung is not None and (now := time.monotonic()) - self._rang_at >= ECHO:
            self._rang_at = now
            with suppress(psycopg.Error):
                self._pipeline([self._unrung])

    def _open(self) -> "psycopg.Connection[Any]":
        session = self._connect()
        try:
            # A pooler makes up the process id that it gives at the start.
            real = session.execute("SELECT pg_backend_pid()").fetchone()
            self._is_direct = real == (session.info.backend_pid,)
            if self._is_direct:
                session.execute(_SETTLE_IN)
        except BaseException:
            session.close()
            raise
        self._loader = Transformer(session)
        self._prepared = {}
        self._session = session
        session.pgconn.enter_pipeline_mode()
        return session

    def _exchange(self, *, may_repeat: bool = True) -> None:
        """Send what was held back."""
        statements, self._held_back = self._held_back, []
        if self._has_begun and self._session is None:
            raise psycopg.OperationalError("the connection was lost")
        if not self._has_begun and self._session is not None and self._has_hung_up():
            self.close()
        is_stale = may_repeat and not self._has_begun and self._needs_commit and self._session
        self._has_begun = True
        try:
            self._pipeline(statements)
        except psycopg.OperationalError:
            if not is_stale or (self._session and not self._session.closed):
                raise
            # The connection had died while idle. Nothing of this transaction can have been kept.
            self.close()
            self._pipeline(statements)

    def _has_hung_up(self) -> bool:
        assert self._session is not None
        try:
            while _ready(self._session.pgconn.socket, select.POLLIN, 0):
                self._session.pgconn.consume_input()
        except psycopg.OperationalError:
            return True
        return False

    def _pipeline(self, statements: list[Statement]) -> None:
        libpq = (self._session or self._open()).pgconn
        prepared, known = self._prepared, len(self._prepared)
        for statement, params in statements:
            values = as_text(params) if params else None
            name = prepared.get(statement)
            if name is None and self._is_direct and len(prepared) < _MAX_PREPARED:
                name = b"giveway_%d" % len(prepared)
                libpq.send_prepare(name, numbered(statement))
                prepared[statement] = name
            if name is None:
                libpq.send_query_params(numbered(statement), values)
            else:
                libpq.send_query_prepared(name, values)
        libpq.pipeline_sync()
        while libpq.flush():
            _ready(libpq.socket, select.POLLIN | select.POLLOUT)
            libpq.consume_input()
        results = self._results = []
        failed = None
        while True:
            while libpq.is_busy():
                _ready(libpq.socket, select.POLLIN)
                libpq.consume_input()
            result = libpq.get_result()
            if result is None:
                if libpq.status == _LOST:
                    raise psycopg.OperationalError("the connection was lost")
            elif (status := result.status) == _SYNC:
                break
            elif status in _ERRORS:
                failed = failed or result
            elif failed is None:
                results.append(result)
        self._heard_at = time.monotonic()
        if failed is not None:
            if len(prepared) > known:
                self.close()  # which of the new ones the server has is no longer known
            raise psycopg.errors.error_from_result(failed)

    def _tidy(self) -> None:
        session = self._session
        if session is None or session.pgconn.transaction_status == pq.TransactionStatus.IDLE:
            return
        if session.pgconn.transaction_status != pq.TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self._pipeline([("ROLLBACK", ())])
                return
        self.close()


@cache
def _post_statement(columns: str) -> str:
    return f"""WITH posted AS (
        INSERT INTO giveway_runs (id, position, {columns})
        SELECT id, id{", ?" * len(columns.split(","))} FROM nextval('giveway_run_ids') AS id
        RETURNING id
    ) INSERT INTO giveway_inbox SELECT id FROM posted RETURNING run_id"""


def is_fault(error: BaseException) -> bool:
    return isinstance(error, psycopg.Error) and (error.sqlstate or "")[:2] not in _OUR_MISTAKES


def explain(error: BaseException) -> StorageError:
    cause = " ".join(str(error).split("\n")[0].split())
    return StorageError(f"PostgreSQL: {cause.removesuffix('.')}.")


def _ready(fd: int, events: int, timeout: float | None = None) -> bool:
    poll = select.poll()
    poll.register(fd, events)
    return bool(poll.poll(timeout))

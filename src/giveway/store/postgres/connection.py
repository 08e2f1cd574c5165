"""One PostgreSQL connection, and as a context manager one transaction on it.

Writes are held back and sent with the next read or the commit, in one pipeline, so a transaction
costs a round trip for each read and one more. A session that has died is replaced between
transactions.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import psycopg
from psycopg.pq import TransactionStatus

from giveway.common import forking
from giveway.common.errors import StorageError
from giveway.store.database import Row
from giveway.store.postgres import dialect
from giveway.store.postgres.dialect import CHANNEL_PREFIX, NOTIFY_INBOX, PostgresSql, Statement
from giveway.store.postgres.session import Session

BEGIN: Statement = ("BEGIN ISOLATION LEVEL READ COMMITTED", ())
BEGIN_READING: Statement = ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ())
# The scheduler reads the inbox once more this many seconds after each notification.
FOLLOW_UP_AFTER = 0.01

_MAX_PENDING = 250  # This bounds the statements held back, so a large batch takes little memory.
# These classes of SQLSTATE come from what we sent: data, constraints, and limits on sizes.
_OUR_MISTAKES = ("22", "23", "54")

_inherited: list[Session] = []


class Notification(NamedTuple):
    channel: str
    payload: str
    pid: int  # The server fills in which of its processes has sent it.


class Connection(PostgresSql):
    def __init__(
        self,
        connect: Callable[[], Session],
        give_back: Callable[["Connection"], None] = lambda _: None,
    ) -> None:
        self._connect, self._give_back = connect, give_back
        self._session: Session | None = None
        self._used_at = 0.0
        self.begin()
        self._notified_at = 0.0
        forking.register(self)

    def begin(self, *opening: Statement) -> Self:
        """Begin a transaction. With no `opening`, what is sent together commits together."""
        self._pending = list(opening)
        self._has_sent = self._must_notify = False
        self._needs_commit, self._only_reads = bool(opening), BEGIN_READING in opening
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is None:
                self._commit()
                self._notify_if_late()
        except psycopg.Error as failure:
            error = failure
            if not is_fault(failure):
                raise
        finally:
            self._roll_back()
            self._give_back(self)
        if error is not None and is_fault(error):
            raise StorageError(f"PostgreSQL: {describe(error)}") from None

    def run(self, statement: str, params: Sequence[Any] = ()) -> None:
        self._pending.append((statement, params))

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        for joined in dialect.join_rows(statement, rows):
            self._pending.append(joined)
            if len(self._pending) >= _MAX_PENDING:
                self._flush()

    def rows(self, statement: str, params: Sequence[Any] = ()) -> list[Row]:
        self._pending.append((statement, params))
        return self._flush().rows()

    def post_run(self, columns: str, values: Sequence[Any]) -> int | None:
        # A commit is never repeated on a new session, so this needs one that answered just now.
        if time.monotonic() - self._used_at > 1.0:
            return None
        index = len(self._pending)
        statement = f"""WITH posted AS (
            INSERT INTO giveway_runs (id, position, {columns})
            SELECT id, id{", ?" * len(values)} FROM nextval('giveway_run_ids') AS id RETURNING id
        ) INSERT INTO giveway_inbox SELECT id FROM posted RETURNING run_id"""
        self.run(statement, values)
        self.notify_inbox()
        self._commit()
        assert self._session is not None
        return int(self._session.rows(index)[0][0])

    def notify_inbox(self) -> None:
        self._must_notify = True

    def send_pending(self) -> None:
        if self._pending:
            self._flush()

    def can_listen(self) -> bool:
        return (self._session or self._flush()).is_direct

    def listen(self, channels: Iterable[str]) -> int | None:
        """Return a descriptor that is readable when one of the channels is notified.

        Return None behind a pooler, which would hand the listening session to another client.
        """
        session = self._flush()
        if not session.is_direct:
            return None
        session.execute([(f"LISTEN {CHANNEL_PREFIX}{channel}", ()) for channel in channels])
        return session.driver.fileno()

    def notifications(self, *, read: bool) -> list[Notification]:
        """Return the notifications since the last call.

        Without `read`, these are only those that came in with a query's result.
        """
        assert self._session is not None
        libpq = self._session.driver.pgconn
        if read:
            libpq.consume_input()
        return [
            Notification(
                n.relname.decode().removeprefix(CHANNEL_PREFIX), n.extra.decode(), n.be_pid
            )
            for n in iter(libpq.notifies, None)
        ]

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.driver.close()

    def after_fork(self) -> None:
        """Close the socket alone, since closing the driver would end the parent's session."""
        session, self._session = self._session, None
        if session is not None:
            _inherited.append(session)
            with suppress(psycopg.Error, OSError):
                os.close(session.driver.fileno())

    def _commit(self) -> None:
        if not self._needs_commit:
            return
        self._needs_commit = False
        self.run("COMMIT")
        # A transaction that notifies holds a lock of the whole server while it waits for the disk,
        # so NOTIFY follows the commit. If it is lost, the scheduler's poll finds the runs.
        if self._must_notify and self._is_notify_due(FOLLOW_UP_AFTER / 2):
            self._must_notify = False
            self.run(NOTIFY_INBOX)
        try:
            self._flush()
        except psycopg.Error as failure:
            if self._session is not None and self._session.has_committed():
                return  # Only the NOTIFY has failed.
            if failure.sqlstate is None and not self._only_reads:
                raise StorageError(
                    f"PostgreSQL: {describe(failure)} This happened during a commit, which may or "
                    "may not have taken effect."
                ) from None
            raise

    def _notify_if_late(self) -> None:
        """Send a skipped NOTIFY only if the scheduler's follow-up may have missed this commit."""
        if self._must_notify and self._is_notify_due(FOLLOW_UP_AFTER):
            with suppress(psycopg.Error):
                self.rows(NOTIFY_INBOX)

    def _is_notify_due(self, interval: float) -> bool:
        """Return whether the last NOTIFY is that old. If it is, the caller must send one."""
        now = time.monotonic()
        if is_due := now - self._notified_at >= interval:
            self._notified_at = now
        return is_due

    def _flush(self) -> Session:
        """Execute the pending statements, and return the session that has their results."""
        statements, self._pending = self._pending, []
        is_first, self._has_sent = not self._has_sent, True
        session, is_reused = self._session, True
        if is_first and not (session and session.is_open()):
            session, is_reused = self._reconnect(), False
        if session is None:
            raise psycopg.OperationalError("the connection was lost")
        try:
            session.execute(statements)
        except psycopg.OperationalError:
            if not (is_first and is_reused and self._needs_commit and session.driver.closed):
                raise
            # The session had died while idle, and nothing of this transaction was committed.
            session = self._reconnect()
            session.execute(statements)
        self._used_at = time.monotonic()
        return session

    def _reconnect(self) -> Session:
        self.close()
        self._session = self._connect()
        return self._session

    def _roll_back(self) -> None:
        """End the transaction if it is still open, or else close the session."""
        if (session := self._session) is None:
            return
        status = session.driver.pgconn.transaction_status
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                session.execute([("ROLLBACK", ())])
                return
        if status != TransactionStatus.IDLE:
            self.close()


def is_fault(error: BaseException) -> bool:
    return isinstance(error, psycopg.Error) and (error.sqlstate or "")[:2] not in _OUR_MISTAKES


def describe(error: BaseException) -> str:
    """Return the first line of the driver's message, as a sentence."""
    return " ".join(str(error).split("\n")[0].split()).removesuffix(".") + "."

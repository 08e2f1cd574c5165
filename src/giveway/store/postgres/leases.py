"""The scheduler's lease and the workers' leases, all on the database's clock."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from giveway.common import checks
from giveway.common.errors import StorageError
from giveway.store import schema
from giveway.store.database import Sql
from giveway.store.postgres.dialect import CHANNEL_PREFIX, LOCK_KEY, Statement

if TYPE_CHECKING:
    from giveway.store.postgres.database import Postgres

CHANNEL = "leases"  # It is notified when a term begins or is given up.
UNTIL = "clock_timestamp() + make_interval(secs => ?)"
_NOTIFY = f"RETURNING pg_notify('{CHANNEL_PREFIX}{CHANNEL}', '')"


def length() -> float:
    """Return the seconds that a lease lasts. Its holder renews it several times meanwhile."""
    return max(checks.seconds("GIVEWAY_LEASE", os.environ.get("GIVEWAY_LEASE", 10)), 0.1)


class SchedulerLease(NamedTuple):
    term: int
    holder: str
    is_live: bool
    is_supervised: bool


def current(db: "Postgres | Sql") -> SchedulerLease:
    statement = """SELECT term, holder, expires_at > clock_timestamp(),
        supervised_until > clock_timestamp() FROM giveway_lease"""
    return SchedulerLease(*db.rows(statement)[0])


def take(db: "Postgres", last_term: int, holder: str, *, holder_is_dead: bool) -> bool:
    """Try to begin the next term. The write lock lets the last term's transaction end first."""
    _end_transaction_of(db, last_term)
    statement = f"""UPDATE giveway_lease
        SET term = term + 1, checked_term = term + 1, holder = ?, expires_at = {UNTIL}
        WHERE term = ? AND (? OR expires_at <= clock_timestamp()) {_NOTIFY}"""
    with db.writing(length(), urgent=True) as sql:
        schema.refuse_newer(sql, db.name)
        return bool(sql.rows(statement, (holder, length(), last_term, holder_is_dead)))


def _end_transaction_of(db: "Postgres", term: int) -> None:
    """Free the write lock of a scheduler that froze or lost its machine during a batch."""
    statement = f"""SELECT pg_terminate_backend(pid) FROM pg_locks
        WHERE locktype = 'advisory' AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (classid::bigint << 32 | objid::bigint) = {LOCK_KEY}
        AND EXISTS (SELECT FROM giveway_lease WHERE expires_at <= clock_timestamp())"""
    # Another role's session may be beyond reach. Its idle limit then ends it, a little later.
    with suppress(StorageError):
        db.rows(statement, (f"term {term}",))


def renew(db: "Postgres", term: int) -> bool:
    """Extend a term, unless it has run out or was given up: others may have acted on that."""
    statement = f"""UPDATE giveway_lease SET expires_at = {UNTIL}
        WHERE term = ? AND expires_at > clock_timestamp() RETURNING term"""
    return bool(db.rows(statement, (length(), term)))


def give_up(db: "Postgres", term: int) -> None:
    db.rows(f"UPDATE giveway_lease SET expires_at = '-infinity' WHERE term = ? {_NOTIFY}", (term,))


def fence(term: int) -> Statement:
    """Return a statement that divides by zero once the term is over, so it needs no round trip.

    Its lock marks the transaction as that term's, so that a successor can find it.
    """
    statement = f"""SELECT 1 / count(*), pg_advisory_xact_lock({LOCK_KEY})
        FROM giveway_lease WHERE term = ?"""
    return statement, (f"term {term}", term)


def mark_supervised(db: "Postgres") -> None:
    """Say that a supervisor lives, unless another just has: every batch reads this row."""
    statement = f"""UPDATE giveway_lease SET supervised_until = {UNTIL}
        WHERE supervised_until < {UNTIL}"""
    db.rows(statement, (length(), 0.7 * length()))


def mark_unsupervised(db: "Postgres") -> None:
    db.rows("UPDATE giveway_lease SET supervised_until = clock_timestamp()")


def renew_worker(db: "Postgres", worker_id: str) -> None:
    statement = f"""INSERT INTO giveway_workers VALUES (?, {UNTIL})
        ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at"""
    db.rows(statement, (worker_id, length()))


def end_worker(db: "Postgres", worker_id: str) -> None:
    db.rows("DELETE FROM giveway_workers WHERE id = ?", (worker_id,))


def workers(db: "Postgres") -> dict[str, bool]:
    """Return whether each worker's lease is live. One that is known to have ended has no row."""
    return dict(db.rows("SELECT id, expires_at > clock_timestamp() FROM giveway_workers"))


def recent_workers(db: "Postgres") -> list[str]:
    """Return the workers whose leases are live or have just run out, as after an outage."""
    statement = "SELECT id FROM giveway_workers WHERE expires_at > now() - interval '1 minute'"
    return [worker_id for (worker_id,) in db.rows(statement)]


def forget_old_workers(db: "Postgres") -> None:
    db.rows("DELETE FROM giveway_workers WHERE expires_at < now() - interval '1 day'")

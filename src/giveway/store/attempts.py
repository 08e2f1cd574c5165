"""A run's attempts. One gets a row only when another follows it, and the row never changes."""

from enum import StrEnum
from typing import NamedTuple

from giveway.common.status import Status
from giveway.store.database import Sql, scalar
from giveway.store.queries import insert, select
from giveway.store.run_rows import read_options


class Kind(StrEnum):
    """How an attempt came about. An automatic one uses one of the flow's `retries`."""

    START = "start"
    AUTOMATIC = "automatic"
    RETRY = "retry"
    FRESH = "fresh"
    FROM_STEP = "from_step"


class Cause(NamedTuple):
    """Why and when an attempt was queued. It is stored in the row of the attempt before."""

    retry_kind: str
    retry_step: str | None
    retried_by: str | None
    retried_at: float
    last_event: int  # Later events are this attempt's.


class Attempt(NamedTuple):
    number: int
    status: str
    version: str | None
    began_at: float | None
    ended_at: float | None
    stop_reason: str | None
    error: str | None
    result: str | None


_INSERT = insert("giveway_attempts", ("run_id", *Attempt._fields, *Cause._fields))


def record_ended(sql: Sql, run_id: int, retry: Cause) -> None:
    """Store how an ended run ended, before a retry reuses its row."""
    sql.run(_INSERT, (run_id, *_latest(sql, run_id), *retry))


def record_failed(sql: Sql, run_id: int, error: str | None, retry: Cause) -> None:
    """Store the failure of a run that stays live, since its flow has retries left."""
    attempt = _latest(sql, run_id)
    failed = attempt._replace(status=Status.FAILED, ended_at=retry.retried_at, error=error)
    sql.run(_INSERT, (run_id, *failed, *retry))


def after(sql: Sql, run_id: int, number: int, limit: int, width: int = 0) -> list[Attempt]:
    """Return the attempts after that number, the oldest first, up to the present one.

    With a `width`, errors and results are cut to that many characters.
    """
    source = "giveway_attempts WHERE run_id = ? AND number > ? ORDER BY number LIMIT ?"
    found = select(sql, Attempt, source, (run_id, number, limit), **_values(width))
    if len(found) < limit and (latest := _latest(sql, run_id, width)).number > number:
        found.append(latest)
    return found


def count(sql: Sql, run_id: int) -> int:
    last = scalar(sql, "SELECT max(number) FROM giveway_attempts WHERE run_id = ?", (run_id,))
    return int(last or 0) + 1


def cause(sql: Sql, run_id: int, number: int) -> Cause:
    if number > 1:
        source = "giveway_attempts WHERE run_id = ? AND number = ?"
        return select(sql, Cause, source, (run_id, number - 1))[0]
    statement = "SELECT queued_by_text, created_at FROM giveway_runs WHERE id = ?"
    [(by, at)] = sql.rows(statement, (run_id,))
    return Cause(Kind.START, None, by, at, 0)


def _values(width: int) -> dict[str, str]:
    return {name: f"substr({name}, 1, {width})" if width else name for name in ("error", "result")}


def _latest(sql: Sql, run_id: int, width: int = 0) -> Attempt:
    values = ", ".join(_values(width).values())
    statement = f"""SELECT status, terms, began_at, ended_at, stop_reason, {values}
        FROM giveway_runs WHERE id = ?"""
    [(status, terms, began_at, *ending)] = sql.rows(statement, (run_id,))
    number = count(sql, run_id)
    if (queued := cause(sql, run_id, number)).retry_kind == Kind.AUTOMATIC:
        # The run's `began_at` is still that of an earlier attempt.
        statement = """SELECT at FROM giveway_events WHERE run_id = ? AND seq > ?
            AND kind IN ('dequeued', 'resumed') ORDER BY seq LIMIT 1"""
        began_at = scalar(sql, statement, (run_id, queued.last_event))
    return Attempt(number, status, read_options(terms).version, began_at, *ending)

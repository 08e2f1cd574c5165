"""Signals. One that is taken keeps its row, without the value, so that its key is remembered."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from giveway.store import meta
from giveway.store.database import Sql, rows_for, scalar
from giveway.store.queries import columns, insert, matching, select

_UNTAKEN = "giveway_signals WHERE taken_by IS NULL"


class Signal(NamedTuple):
    id: int
    project: str
    name: str
    idempotency_key: str | None
    sent_by: str
    sent_at: float
    expires_at: float
    taken_by: int | None
    problem: str | None  # It says why the value did not fit the last waiter that it was offered to.
    unfit_schema: str | None  # This is the digest of a schema that the value does not fit.
    value: str


def next_id(sql: Sql) -> int:
    """Return an id that no signal has had, since waits remember the ones they have declined."""
    last = scalar(sql, "SELECT max(id) FROM giveway_signals") or 0
    return max(last, int(meta.get(sql, "last_signal_id") or 0)) + 1


def add(sql: Sql, signal: Signal) -> None:
    sql.run(insert("giveway_signals", Signal._fields), signal)


def update(sql: Sql, signal: Signal) -> None:
    sql.run(
        """UPDATE giveway_signals
        SET idempotency_key = ?, taken_by = ?, problem = ?, unfit_schema = ?, value = ?
        WHERE id = ?""",
        (signal.idempotency_key, *signal[-4:], signal.id),
    )


def by_id(sql: Sql, signal_id: int) -> Signal | None:
    return _first(sql, "giveway_signals WHERE id = ?", signal_id)


def by_key(sql: Sql, project: str, name: str, key: str) -> Signal | None:
    source = "giveway_signals WHERE project = ? AND name = ? AND idempotency_key = ?"
    return _first(sql, source, project, name, key)


def oldest(sql: Sql, project: str, name: str, after_id: int, schema_digest: str) -> Signal | None:
    """Return the next untaken signal of that name which is not known to misfit the schema."""
    source = f"""{_UNTAKEN} AND project = ? AND name = ? AND id > ?
        AND (unfit_schema IS NULL OR unfit_schema != ?) ORDER BY id"""
    return _first(sql, source, project, name, after_id, schema_digest)


def latest_unfit(sql: Sql, project: str, name: str) -> Signal | None:
    source = f"{_UNTAKEN} AND project = ? AND name = ? AND problem IS NOT NULL ORDER BY id DESC"
    return _first(sql, source, project, name)


def untaken(
    sql: Sql,
    now: float,
    project: str | None,
    name: str | None,
    after_id: int,
    limit: int,
    longest: int,
) -> list[Signal]:
    """Return signals, the oldest first. A value of over `longest` characters is left empty."""
    where, params = matching({"project": project, "name": name})
    source = f"{_UNTAKEN} AND {where} AND id > ? AND expires_at > ? ORDER BY id LIMIT ?"
    return select(sql, Signal, source, (*params, after_id, now, limit), value=_value(longest))


def latest_untaken_ids(
    sql: Sql, now: float, project: str, name: str | None, before_id: int, limit: int
) -> list[tuple[int, bool]]:
    """Return the ids of the newest signals, and whether a waiter has refused each."""
    # With `=` throughout, PostgreSQL may walk the primary key instead, through the taken signals.
    column, value = ("project", project) if name is None else ("name", name)
    where, params = matching({"project": None if name is None else project})
    statement = f"""SELECT id, problem IS NOT NULL FROM {_UNTAKEN} AND {where}
        AND {column} BETWEEN ? AND ? AND id < ? AND expires_at > ?
        ORDER BY {column} DESC, id DESC LIMIT ?"""
    return sql.rows(statement, (*params, value, value, before_id, now, limit))


def by_ids(sql: Sql, ids: Iterable[int], longest: int) -> list[Signal]:
    """Return signals, the newest first. A value of over `longest` characters is left empty."""
    fields = columns(Signal, value=_value(longest))
    rows = rows_for(sql, f"SELECT {fields} FROM giveway_signals WHERE id IN ({{ids}})", ids)
    return sorted((Signal(*row) for row in rows), reverse=True)


def next_expiry(sql: Sql) -> float:
    at = scalar(sql, "SELECT min(expires_at) FROM giveway_signals")
    return math.inf if at is None else float(at)


def remove(sql: Sql, signal_id: int) -> None:
    _remove(sql, "id = ?", signal_id)


def remove_expired(sql: Sql, now: float) -> None:
    _remove(sql, "expires_at <= ?", now)


def _remove(sql: Sql, condition: str, param: object) -> None:
    meta.put(sql, "last_signal_id", str(next_id(sql) - 1))
    sql.run(f"DELETE FROM giveway_signals WHERE {condition}", (param,))


def _value(longest: int) -> str:
    return f"CASE WHEN length(value) <= {longest} THEN value ELSE '' END"


def _first(sql: Sql, source: str, *params: object) -> Signal | None:
    return next(iter(select(sql, Signal, f"{source} LIMIT 1", params)), None)

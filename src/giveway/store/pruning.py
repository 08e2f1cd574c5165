"""Deleting old history."""

import msgspec

from giveway.common.status import WaitKind
from giveway.store import events, runs
from giveway.store.database import Sql, scalar
from giveway.store.waits import WaitTerms

# A child stays while its parent could still ask for it: on replay, or on a retry. The newest run
# and the newest event stay, since the next ones are numbered from them.
_CANDIDATES = """
    SELECT r.id, r.ended_at < ?
        AND NOT EXISTS (
            SELECT 1 FROM giveway_runs p WHERE p.id = r.parent_id AND p.status != 'done')
        AND NOT EXISTS (SELECT 1 FROM giveway_tasks t WHERE t.id = r.task_id AND t.run_id = r.id)
        AND NOT EXISTS (SELECT 1 FROM giveway_events e WHERE e.seq = ? AND e.run_id = r.id),
        r.created_at
    FROM giveway_runs r WHERE r.id > ? AND r.id < ? ORDER BY r.id LIMIT ?"""


def keep(sql: Sql) -> float | None:
    """For how many seconds ended runs are kept; None is for ever."""
    value = scalar(sql, "SELECT value FROM giveway_meta WHERE name = 'keep'")
    return None if value is None else float(value)


def set_keep(sql: Sql, seconds: float | None) -> None:
    sql.run("DELETE FROM giveway_meta WHERE name = 'keep'")
    if seconds is not None:
        sql.run("INSERT INTO giveway_meta VALUES ('keep', ?)", (str(seconds),))


def wanted_by_live_runs(sql: Sql) -> set[int]:
    """Runs that a live one waits on, or was answered with by a start, as with `on_busy="skip"`."""
    wanted: set[int] = set()
    for (terms,) in sql.stream(
        "SELECT terms FROM giveway_waits WHERE kind = ?", (str(WaitKind.RUNS),)
    ):
        wanted.update(msgspec.json.decode(terms, type=WaitTerms).targets)
    for (value,) in sql.stream(
        """SELECT o.value FROM giveway_runs r JOIN giveway_outcomes o ON o.run_id = r.id
        WHERE r.ended_at IS NULL AND o.kind = 'call' AND o.status = 'done'
        AND substr(o.name, 1, 6) IN ('start ', 'dispat')"""
    ):
        answer = msgspec.json.decode(value)
        wanted.update(answer if isinstance(answer, list) else [answer])
    return wanted


def look(sql: Sql, before: float, after_id: int, limit: int) -> tuple[list[int], int | None]:
    """Which of the next runs can go, and where to look on from; None at the end."""
    rows = sql.rows(_CANDIDATES, (before, events.last_seq(sql), after_id, runs.last_id(sql), limit))
    has_more = any(created_at < before for _, _, created_at in rows)
    return [run_id for run_id, can_go, _ in rows if can_go], rows[-1][0] if has_more else None


def remove(sql: Sql, run_ids: list[int]) -> None:
    rows = [(run_id,) for run_id in run_ids]
    for table in ("params", "outcomes", "events", "logs"):
        sql.run_many(f"DELETE FROM giveway_{table} WHERE run_id = ?", rows)
    sql.run_many("DELETE FROM giveway_runs WHERE id = ?", rows)


def remove_loose_events(sql: Sql, before: float, limit: int) -> bool:
    """Those of no run. Answers whether there may be more."""
    rows = sql.rows(
        "SELECT seq FROM giveway_events WHERE run_id IS NULL AND at < ? AND seq < ? LIMIT ?",
        (before, events.last_seq(sql), limit),
    )
    sql.run_many("DELETE FROM giveway_events WHERE seq = ?", rows)
    return len(rows) == limit

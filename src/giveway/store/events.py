"""The event log. Only the scheduler numbers events, so a reader can resume with no gap."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from giveway.store.database import Row, Sql, scalar

_encode = msgspec.json.Encoder().encode


def append(
    sql: Sql, last: int, now: float, events: Iterable[tuple[int | None, str, dict[str, Any] | None]]
) -> None:
    sql.run_many(
        "INSERT INTO giveway_events (seq, at, run_id, kind, data) VALUES (?, ?, ?, ?, ?)",
        [
            (seq, now, run_id, kind, _encode(data).decode() if data else "{}")
            for seq, (run_id, kind, data) in enumerate(events, last + 1)
        ],
    )


def last_seq(sql: Sql) -> int:
    return int(scalar(sql, "SELECT max(seq) FROM giveway_events") or 0)


def after(sql: Sql, seq: int, limit: int, run_id: int | None = None) -> list[Row]:
    of_run, params = ("", ()) if run_id is None else ("run_id = ? AND", (run_id,))
    return sql.rows(
        f"""SELECT seq, at, run_id, kind, data FROM giveway_events
        WHERE {of_run} seq > ? ORDER BY seq LIMIT ?""",
        (*params, seq, limit),
    )


def of_kinds(sql: Sql, kinds: Sequence[str], project: str, seq: int, limit: int) -> list[Row]:
    """Each with its run's flow. Events of other projects' runs are left out."""
    return sql.rows(
        f"""SELECT e.seq, e.at, e.run_id, e.kind, e.data, r.flow
        FROM giveway_events e LEFT JOIN giveway_runs r ON r.id = e.run_id
        WHERE e.seq > ? AND e.kind IN ({", ".join("?" * len(kinds))})
        AND (e.run_id IS NULL OR r.project = ?) ORDER BY e.seq LIMIT ?""",
        (seq, *kinds, project, limit),
    )

"""Events on which a subscriber has failed all its tries."""

from giveway.store.database import Row, Sql, scalar


def save(sql: Sql, subscriber: str, seq: int, at: float, error: str) -> None:
    sql.run(
        """INSERT INTO giveway_failed_deliveries VALUES (?, ?, ?, ?, 0)
        ON CONFLICT (subscriber, seq)
        DO UPDATE SET failed_at = excluded.failed_at, error = excluded.error, due = 0""",
        (subscriber, seq, at, error),
    )


def remove(sql: Sql, subscriber: str, seq: int) -> None:
    statement = "DELETE FROM giveway_failed_deliveries WHERE subscriber = ? AND seq = ?"
    sql.run(statement, (subscriber, seq))


def count(sql: Sql, subscriber: str, seq: int | None = None) -> int:
    where, params = _where(subscriber, seq)
    return int(scalar(sql, f"SELECT count(*) FROM giveway_failed_deliveries {where}", params))


def make_due(sql: Sql, subscriber: str, seq: int | None) -> None:
    """With no `seq`, all of the subscriber's."""
    where, params = _where(subscriber, seq)
    sql.run(f"UPDATE giveway_failed_deliveries SET due = 1 {where}", params)


def due(sql: Sql, subscriber: str, limit: int) -> list[Row]:
    """The events that are to be delivered again, in the shape of `events.of_kinds`."""
    return sql.rows(
        """SELECT e.seq, e.at, e.run_id, e.kind, e.data, r.flow FROM giveway_failed_deliveries f
        JOIN giveway_events e ON e.seq = f.seq LEFT JOIN giveway_runs r ON r.id = e.run_id
        WHERE f.subscriber = ? AND f.due = 1 ORDER BY f.seq LIMIT ?""",
        (subscriber, limit),
    )


def latest(sql: Sql, subscriber: str, limit: int) -> list[Row]:
    """The newest event first."""
    return sql.rows(
        """SELECT e.seq, e.run_id, e.kind, f.failed_at, f.error, f.due
        FROM giveway_failed_deliveries f JOIN giveway_events e ON e.seq = f.seq
        WHERE f.subscriber = ? ORDER BY f.seq DESC LIMIT ?""",
        (subscriber, limit),
    )


def _where(subscriber: str, seq: int | None) -> tuple[str, tuple[object, ...]]:
    if seq is None:
        return "WHERE subscriber = ?", (subscriber,)
    return "WHERE subscriber = ? AND seq = ?", (subscriber, seq)

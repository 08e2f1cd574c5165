"""Events on which a subscriber has failed all its tries."""

from typing import NamedTuple

from giveway.common.checks import MAX_ID
from giveway.store import events, queries
from giveway.store.database import Sql

_WITH_EVENT = "giveway_failed_deliveries JOIN giveway_events e USING (seq)"


class FailedDelivery(NamedTuple):
    seq: int
    run_id: int | None
    kind: str
    failed_at: float
    error: str
    due: int


def save(sql: Sql, subscriber: str, seq: int, at: float, error: str) -> None:
    key = {"subscriber": subscriber, "seq": seq}
    queries.upsert(sql, "giveway_failed_deliveries", key, failed_at=at, error=error, due=0)


def remove(sql: Sql, subscriber: str, seq: int | None) -> None:
    """Forget one failed event, or with no `seq` all of the subscriber's."""
    where, params = queries.matching({"subscriber": subscriber, "seq": seq})
    sql.run(f"DELETE FROM giveway_failed_deliveries WHERE {where}", params)


def count(sql: Sql, subscriber: str, seq: int | None = None) -> int:
    where, params = queries.matching({"subscriber": subscriber, "seq": seq})
    return queries.count(sql, f"giveway_failed_deliveries WHERE {where}", params)


def make_due(sql: Sql, subscriber: str, seq: int | None) -> None:
    """Ask for one event to be delivered again, or with no `seq` for all of the subscriber's."""
    where, params = queries.matching({"subscriber": subscriber, "seq": seq})
    sql.run(f"UPDATE giveway_failed_deliveries SET due = 1 WHERE {where}", params)


def due(sql: Sql, subscriber: str, limit: int) -> list[events.Event]:
    """Return the events that are to be delivered again."""
    source = f"""{_WITH_EVENT} LEFT JOIN giveway_runs r ON r.id = e.run_id
        WHERE subscriber = ? AND due = 1 ORDER BY seq LIMIT ?"""
    return queries.select(sql, events.Event, source, (subscriber, limit))


def latest(
    sql: Sql, subscriber: str, limit: int, before: int = MAX_ID, width: int = 0
) -> list[FailedDelivery]:
    """Return the newest before a `seq`. With a `width`, errors are cut to that many characters."""
    source = f"{_WITH_EVENT} WHERE subscriber = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
    error = f"substr(error, 1, {width})" if width else "error"
    return queries.select(sql, FailedDelivery, source, (subscriber, before, limit), error=error)

"""How far through the event log each subscriber has come, and which worker calls it."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

from giveway.store import events
from giveway.store.database import Sql
from giveway.store.queries import count, upsert


class Cursor(NamedTuple):
    """The last event that was delivered, and the worker that calls the subscriber."""

    delivered: int
    worker: str | None
    paces: str | None = None  # This JSON says what a notifier has told beyond `delivered`.


class Subscriber(NamedTuple):
    key: str  # It is stored under "project/name/kinds".
    project: str
    name: str
    kinds: list[str]
    delivered: int

    @property
    def full_name(self) -> str:
        """Return a name that tells apart two subscribers that differ only in their events."""
        return self.key.removeprefix(f"{self.project}/")


def cursors(sql: Sql) -> dict[str, Cursor]:
    rows = sql.rows("SELECT name, delivered, worker, paces FROM giveway_subscribers")
    return {name: Cursor(*cursor) for name, *cursor in rows}


def save(sql: Sql, name: str, cursor: Cursor) -> None:
    upsert(sql, "giveway_subscribers", {"name": name}, **cursor._asdict())


def remove(sql: Sql, name: str) -> None:
    sql.run("DELETE FROM giveway_subscribers WHERE name = ?", (name,))
    sql.run("DELETE FROM giveway_failed_deliveries WHERE subscriber = ?", (name,))


def every(sql: Sql) -> list[Subscriber]:
    """Return the subscribers, without the rows in which notifiers keep their last stall."""
    projects = [name for (name,) in sql.rows("SELECT name FROM giveway_projects")]
    found = []
    for key, cursor in sorted(cursors(sql).items()):
        path, _, kinds = key.rpartition("/")
        # A project's name may have a slash in it too.
        owners = [project for project in projects if path.startswith(f"{project}/")]
        if owners and kinds != "stalled":
            project = max(owners, key=len)
            name = path.removeprefix(f"{project}/")
            found.append(Subscriber(key, project, name, kinds.split("+"), cursor.delivered))
    return found


def count_unheard(sql: Sql, subscriber: Subscriber, before: float = sys.float_info.max) -> int:
    unheard, params = events.subscribed(subscriber.kinds, subscriber.project, subscriber.delivered)
    return count(sql, f"{events.WITH_RUN} WHERE {unheard} AND e.at < ?", (*params, before))


def count_unheard_among(sql: Sql, subscriber: Subscriber, next_events: int) -> int:
    """Count what a subscriber has yet to hear, among only so many events."""
    unheard, params = events.subscribed(subscriber.kinds, subscriber.project, subscriber.delivered)
    last = subscriber.delivered + next_events
    return count(sql, f"{events.WITH_RUN} WHERE {unheard} AND e.seq <= ?", (*params, last))


def declared_by(sql: Sql) -> dict[str, set[str]]:
    """Return the subscribers in each worker's code. The worker may have left since."""
    found: dict[str, set[str]] = {}
    for worker, name in sql.rows("SELECT worker, subscriber FROM giveway_subscriber_workers"):
        found.setdefault(worker, set()).add(name)
    return found


def set_declared(sql: Sql, worker: str, names: Iterable[str]) -> None:
    sql.run("DELETE FROM giveway_subscriber_workers WHERE worker = ?", (worker,))
    for name in names:
        sql.run("INSERT INTO giveway_subscriber_workers VALUES (?, ?)", (worker, name))

"""How far through the event log each subscriber has come, and which worker calls it."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

from giveway.store.database import Sql, scalar


class Place(NamedTuple):
    delivered: int
    worker: str | None


class Subscriber(NamedTuple):
    key: str  # "project/name/kinds", by which it is stored
    project: str
    name: str
    kinds: list[str]
    delivered: int

    @property
    def full_name(self) -> str:
        """Tells apart two of one name that hear different events."""
        return self.key.removeprefix(f"{self.project}/")


def places(sql: Sql) -> dict[str, Place]:
    rows = sql.rows("SELECT name, delivered, worker FROM giveway_subscribers")
    return {name: Place(delivered, worker) for name, delivered, worker in rows}


def save(sql: Sql, name: str, place: Place) -> None:
    sql.run(
        """INSERT INTO giveway_subscribers (name, delivered, worker) VALUES (?, ?, ?)
        ON CONFLICT (name)
        DO UPDATE SET delivered = excluded.delivered, worker = excluded.worker""",
        (name, *place),
    )


def remove(sql: Sql, name: str) -> None:
    sql.run("DELETE FROM giveway_subscribers WHERE name = ?", (name,))
    sql.run("DELETE FROM giveway_failed_deliveries WHERE subscriber = ?", (name,))


def every(sql: Sql) -> list[Subscriber]:
    """Without the rows in which notifiers keep the last stall that they reported."""
    projects = [name for (name,) in sql.rows("SELECT name FROM giveway_projects")]
    found = []
    for key, place in sorted(places(sql).items()):
        path, _, kinds = key.rpartition("/")
        # A project's name may have a slash in it too.
        owners = [project for project in projects if path.startswith(f"{project}/")]
        if owners and kinds != "stalled":
            project = max(owners, key=len)
            name = path.removeprefix(f"{project}/")
            found.append(Subscriber(key, project, name, kinds.split("+"), place.delivered))
    return found


def count_unheard(sql: Sql, subscriber: Subscriber, before: float = sys.float_info.max) -> int:
    """Events that name no run count whatever their project, until a worker passes over them."""
    statement = f"""SELECT count(*) FROM giveway_events e
        LEFT JOIN giveway_runs r ON r.id = e.run_id
        WHERE e.seq > ? AND e.kind IN ({", ".join("?" * len(subscriber.kinds))})
        AND (e.run_id IS NULL OR r.project = ?) AND e.at < ?"""
    params = (subscriber.delivered, *subscriber.kinds, subscriber.project, before)
    return int(scalar(sql, statement, params))


def declared_by(sql: Sql) -> dict[str, set[str]]:
    """The subscribers in each worker's code. The worker may have left since."""
    found: dict[str, set[str]] = {}
    for worker, name in sql.rows("SELECT worker, subscriber FROM giveway_subscriber_workers"):
        found.setdefault(worker, set()).add(name)
    return found


def set_declared(sql: Sql, worker: str, names: Iterable[str]) -> None:
    sql.run("DELETE FROM giveway_subscriber_workers WHERE worker = ?", (worker,))
    for name in names:
        sql.run("INSERT INTO giveway_subscriber_workers VALUES (?, ?)", (worker, name))

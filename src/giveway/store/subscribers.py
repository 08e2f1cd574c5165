"""How far through the event log each subscriber has come, and which worker calls it."""

from typing import NamedTuple

from giveway.store.database import Sql


class Place(NamedTuple):
    delivered: int
    worker: str | None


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

"""Queues: who is going, who is behind, and what was done today."""

from datetime import datetime

from giveway.common.errors import unknown
from giveway.operations.views import projects, runs
from giveway.operations.views.shapes import PAGE, View, page, place
from giveway.store import catalog, listings
from giveway.store.database import Sql

Name = tuple[str, str]


def every(
    sql: Sql,
    project: str | None = None,
    cursor: str | None = None,
    limit: int = PAGE,
    runs_shown: int = PAGE,
) -> View:
    """By project and name. A queue that is only a plan's branch is listed while it has runs."""
    wanted = None if project is None else projects.find(sql, project).name
    listing = _Listing(sql)
    names = sorted(name for name in listing.names() if wanted in (None, name[0]))
    start = (place(cursor) or [0])[0]
    shown, following = page(names[start : start + limit + 1], limit, lambda _: start + limit)
    return {"items": [listing.view(name, runs_shown) for name in shown], "next": following}


def get(sql: Sql, project: str, name: str, runs_shown: int = PAGE) -> View:
    wanted, listing = projects.find(sql, project).name, _Listing(sql)
    if (wanted, name) not in listing.names():
        raise unknown("queue", name, (known for its, known in listing.names() if its == wanted))
    return listing.view((wanted, name), runs_shown)


class _Listing:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._projects = catalog.projects(sql)
        self._own_slots = catalog.queues(sql)
        self._counts = listings.live_counts(sql, "queue")
        self._midnight = (
            datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
        )

    def names(self) -> set[Name]:
        return self._own_slots.keys() | self._counts.keys()

    def view(self, name: Name, shown: int) -> View:
        sql, own = self._sql, self._own_slots.get(name)
        going, queued = self._counts.get(name, (0, 0))
        done = listings.count_ended_in(sql, *name, self._midnight)
        return {
            "project": name[0],
            "name": name[1],
            "slots": self._projects[name[0]].slots if own is None else own,
            "going": runs.present(sql, listings.going_in(sql, *name, shown) if going else []),
            "going_count": going,
            "queued": runs.present(sql, listings.queued_in(sql, *name, shown) if queued else []),
            "queued_count": queued,
            "done_today": runs.present(
                sql, listings.ended_in(sql, *name, self._midnight, shown) if done else []
            ),
            "done_today_count": done,
        }

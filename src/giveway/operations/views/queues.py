"""Queues: who is going, who is behind, and what was done today."""

from giveway.common.errors import unknown
from giveway.operations.views import projects, runs
from giveway.operations.views.shapes import (
    PAGE,
    View,
    midnight,
    numbered_page,
)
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
    listing = Listing(sql)
    names = sorted(name for name in listing.names() if wanted in (None, name[0]))
    shown, following = numbered_page(names, cursor, limit)
    return {"items": [listing.view(name, runs_shown) for name in shown], "next": following}


def get(sql: Sql, project: str, name: str, runs_shown: int = PAGE) -> View:
    wanted, listing = projects.find(sql, project).name, Listing(sql)
    if (wanted, name) not in listing.names():
        raise unknown("queue", name, (known for its, known in listing.names() if its == wanted))
    return listing.view((wanted, name), runs_shown)


class Listing:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._projects = catalog.projects(sql)
        self._own_slots = catalog.queues(sql)
        self._counts = listings.live_counts(sql, "queue")
        self.midnight = midnight()

    def names(self) -> set[Name]:
        return self._own_slots.keys() | self._counts.keys()

    def is_busy(self, name: Name, since: float) -> bool:
        """It has a live run, or one that ended since then."""
        return name in self._counts or listings.count_ended_in(self._sql, *name, since, 1) > 0

    def head(self, name: Name) -> View:
        own = self._own_slots.get(name)
        going, queued = self._counts.get(name, (0, 0))
        return {
            "project": name[0],
            "name": name[1],
            "slots": self._projects[name[0]].slots if own is None else own,
            "going_count": going,
            "queued_count": queued,
        }

    def view(self, name: Name, shown: int) -> View:
        sql, head = self._sql, self.head(name)
        done = listings.count_ended_in(sql, *name, self.midnight)
        going = listings.going_in(sql, *name, shown) if head["going_count"] else []
        queued = listings.queued_in(sql, *name, shown) if head["queued_count"] else []
        ended = listings.ended_in(sql, *name, self.midnight, shown) if done else []
        return head | {
            "going": runs.present(sql, going),
            "queued": runs.present(sql, queued),
            "done_today": runs.present(sql, ended),
            "done_today_count": done,
        }

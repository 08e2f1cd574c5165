"""Finding the newest runs that fit some filters, without reading the history.

No index holds every run by status or by queue, since each index costs every commit. So a search
looks at the latest ids first, and then asks the small index that each status does have.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from giveway.common.status import Status
from giveway.store import runs
from giveway.store.database import Sql

# A partial index is used only by a statement that repeats its condition.
LIVE = "ended_at IS NULL"
FINISHED = "ended_at IS NOT NULL AND began_at IS NOT NULL"
TROUBLE = "(status = 'needs_you' OR status = 'failed' OR status = 'stopped')"

_TROUBLED = (Status.NEEDS_YOU, Status.FAILED, Status.STOPPED)
_UNDER_WAY = (Status.RUNNING, Status.STOPPING, Status.BLOCKED)
_RECENT = 2_000  # ids
_FEW = 10_000  # rows that are quicker to sort than to find among the others
_MANY = 300_000  # index entries worth reading to learn where a search should begin
_SORTED = "id + 0"  # keeps the planner from walking the primary key in place of a small index
_ANY_PROJECT = "project IN (SELECT name FROM giveway_projects)"  # the first column of two indexes


def newest_ids(
    sql: Sql, filters: Mapping[str, Any], statuses: Sequence[Status], before: int | None, limit: int
) -> list[int]:
    """`filters` maps column names, which callers fix in their code, to the values wanted."""
    end = runs.last_id(sql) + 1
    search = _Search(sql, filters, end if before is None else min(before, end), limit)
    of_status = _among(statuses) if statuses else "1 = 1"
    if "parent_id" in filters or "task_id" in filters or not (filters or statuses):
        return search.where(of_status)
    found = search.where(f"{of_status} AND id >= {search.before - _RECENT}")
    if len(found) == limit or search.before <= _RECENT:
        return found
    wanted, live = set(statuses or Status), f"{LIVE} AND {_ANY_PROJECT}"
    if Status.QUEUED in wanted:
        found += search.where(f"{live} AND began_at IS NULL", _SORTED)
    if under_way := [status for status in _UNDER_WAY if status in wanted]:
        found += search.where(f"{live} AND began_at IS NOT NULL AND {_among(under_way)}", _SORTED)
    for status in wanted.intersection(_TROUBLED):
        found += search.where(f"{TROUBLE} AND status = '{status}'")
    if Status.DONE in wanted:
        found += search.done()
    return sorted(set(found), reverse=True)[:limit]


class _Search:
    def __init__(self, sql: Sql, filters: Mapping[str, Any], before: int, limit: int) -> None:
        self.before = before
        self._sql = sql
        self._filters = filters
        self._limit = limit

    def where(self, condition: str, key: str = "id") -> list[int]:
        rows, params = self._rows(condition, key)
        found = self._sql.rows(f"{rows} ORDER BY {key} DESC LIMIT ?", [*params, self._limit])
        return [row[0] for row in found]

    def done(self) -> list[int]:
        done = "status = 'done'"
        if "flow" in self._filters:
            return self.where(f"{done} AND ended_at IS NOT NULL")
        if not self._filters:
            return self.where(done)
        rows, params = self._rows(f"{FINISHED} AND {_ANY_PROJECT}", _SORTED)
        statement = f"SELECT count(*), max(id) FROM ({rows} LIMIT {_MANY}) AS finished"
        count, newest = self._sql.rows(statement, params)[0]
        if count < _FEW:
            return self.where(f"{done} AND {FINISHED} AND {_ANY_PROJECT}", _SORTED)
        if count < _MANY:
            self.before = newest + 1
        return self.where(done)

    def _rows(self, condition: str, key: str) -> tuple[str, list[Any]]:
        conditions = [f"{key} < ?", *(f"{column} = ?" for column in self._filters), condition]
        statement = f"SELECT id FROM giveway_runs WHERE {' AND '.join(conditions)}"
        return statement, [self.before, *self._filters.values()]


def _among(statuses: Sequence[Status]) -> str:
    names = ", ".join(f"'{Status(status)}'" for status in statuses)
    return f"status || '' IN ({names})"  # `|| ''`: no index has every status

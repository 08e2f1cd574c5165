"""Runs that were stored by their starter, and that no scheduler has seen yet."""

import time
from collections.abc import Iterable, Iterator

from giveway.kernel.model import Run
from giveway.kernel.state import State
from giveway.store import runs
from giveway.store.database import Sql

AT_ONCE = 10_000  # The scheduler reads this many runs at a time, to bound its memory.
_SNAPSHOT_EVERY = 0.1  # Each takes a round trip, so they are this many seconds apart.
_IDS = "SELECT run_id FROM giveway_inbox WHERE true"


def post(sql: Sql, origins: dict[Run, runs.Origin], now: float) -> list[int]:
    """Number new runs and store them in the inbox, as the last of a transaction's work."""
    if len(origins) == 1:
        [(run, origin)] = origins.items()
        is_one_row = len(origin.params) <= runs.SMALL_INPUTS and not origin.labels
        if is_one_row and (run_id := sql.post_run(*runs.unnumbered(run, origin, now))):
            return [run_id]
    ids = list(sql.new_run_ids(len(origins), None))
    for run, run_id in zip(origins, ids, strict=True):
        run.id = run.position = run_id
    runs.save(sql, origins, origins, now)
    sql.run_many("INSERT INTO giveway_inbox VALUES (?)", [(run_id,) for run_id in ids])
    sql.notify_inbox()
    return ids


class Reader:
    """Finds the runs in the inbox. Discard it when a transaction that has used it fails."""

    def __init__(self) -> None:
        self._since: str | None = None  # All that this snapshot saw has been removed.
        self._latest: str | None = None
        self._latest_at = 0.0

    def has_runs(self, sql: Sql) -> bool:
        snapshot = self._snapshot(sql)
        query, params = sql.added_since(self._since, _IDS, ())
        if sql.row(f"{query} LIMIT 1", params) is not None:
            return True
        self._since = snapshot
        return False

    def pages(self, sql: Sql, state: State) -> Iterator[list[tuple[Run, runs.Inputs | None]]]:
        """Yield all the runs, the oldest first. The caller removes each page before the next."""
        snapshot = self._snapshot(sql)
        query, params = sql.added_since(self._since, _IDS, ())
        order = "run_id" if self._since is None else "run_id + 0"  # The sum rules out that index.
        while True:
            oldest = f"SELECT run_id FROM ({query}) AS found ORDER BY {order} LIMIT {AT_ONCE}"
            if page := runs.in_inbox(sql, state, oldest, params):
                yield page
            if len(page) < AT_ONCE:
                break
            query, params, order = _IDS, (), "run_id"  # So many are not worth sorting each time.
        # A page lacks the runs that were deleted by hand, so a nearly full one may not be the last.
        if len(page) <= AT_ONCE // 2:
            self._since = snapshot

    def _snapshot(self, sql: Sql) -> str | None:
        if (now := time.monotonic()) >= self._latest_at + _SNAPSHOT_EVERY:
            self._latest, self._latest_at = sql.snapshot(), now
        return self._latest


def remove(sql: Sql, run_ids: Iterable[int]) -> None:
    """Delete what was read. A cursor would miss runs, since ids need not commit in order."""
    sql.run_many("DELETE FROM giveway_inbox WHERE run_id = ?", [(run_id,) for run_id in run_ids])

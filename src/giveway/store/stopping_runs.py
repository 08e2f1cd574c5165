"""Counting the runs that have been stopped and have yet to end."""

from giveway.common.status import Status
from giveway.store.database import Sql
from giveway.store.listings import has_status
from giveway.store.run_rows import LIVE

# It steps through the index from queue to queue, so that it reads no queued run.
_NEXT_QUEUE = f"SELECT min(queue) FROM giveway_runs WHERE project = ? AND {LIVE}"
_COUNT = f"""WITH RECURSIVE busy (name) AS (
        SELECT ({_NEXT_QUEUE})
        UNION ALL SELECT ({_NEXT_QUEUE} AND queue > busy.name) FROM busy WHERE name IS NOT NULL
    )
    SELECT flow, count(*) FROM giveway_runs WHERE project = ? AND queue IN (SELECT name FROM busy)
    AND {LIVE} AND began_at >= 0 AND {has_status([Status.STOPPING])} GROUP BY flow"""


def count_by_flow(sql: Sql, project: str) -> dict[str, int]:
    return dict(sql.rows(_COUNT, (project,) * 3))

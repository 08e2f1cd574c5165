"""Looking for damage."""

import time

from giveway.store import restore
from giveway.store.database import Sql, scalar

_MISSING = "NOT EXISTS (SELECT 1 FROM giveway_{} other WHERE other.id = it.{} {})"
_BROKEN = {
    "waits of runs that are not live": (
        "waits",
        _MISSING.format("runs", "run_id", "AND other.ended_at IS NULL"),
    ),
    "outcomes of no run": ("outcomes", _MISSING.format("runs", "run_id", "")),
    "attempts of no run": ("attempts", _MISSING.format("runs", "run_id", "")),
    "inbox entries of no run": ("inbox", _MISSING.format("runs", "run_id", "")),
    "runs of no task": (
        "runs",
        "task_id IS NOT NULL AND " + _MISSING.format("tasks", "task_id", ""),
    ),
    "tasks whose run is gone": (
        "tasks",
        "run_id IS NOT NULL AND " + _MISSING.format("runs", "run_id", ""),
    ),
    "relations to no task": (
        "relations",
        f"{_MISSING.format('tasks', 'task_id', '')} OR {_MISSING.format('tasks', 'needs_id', '')}",
    ),
    "runs whose status and end disagree": (
        "runs",
        "(status IN ('done', 'failed', 'stopped')) != (ended_at IS NOT NULL)",
    ),
}


def problems(sql: Sql) -> list[str]:
    found = sql.damage()
    if found:
        return found
    for what, (table, condition) in _BROKEN.items():
        if count := scalar(sql, f"SELECT count(*) FROM giveway_{table} it WHERE {condition}"):
            found.append(f"{what}: {count}")
    try:
        restore.restore(sql, time.time())
    except (LookupError, ValueError, AssertionError) as error:
        found.append(f"the live runs cannot be restored: {error!r}")
    return found

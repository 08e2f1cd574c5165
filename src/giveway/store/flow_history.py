"""The latest ended runs of a flow, and the latest ticks of a schedule with their runs."""

from typing import NamedTuple

from giveway.store.database import Sql
from giveway.store.queries import select

ERROR_WIDTH = 300  # characters

_OF_RUN = "FROM giveway_attempts a WHERE a.run_id = r.id"


class EndedRun(NamedTuple):
    id: int
    status: str
    created_at: float
    queued_at: float  # A retry by hand queues a run anew.
    began_at: float | None
    ended_at: float
    error: str | None
    standing: str


class TickRun(NamedTuple):
    at: float
    run_id: int
    status: str
    first_began_at: float | None
    created_at: float
    queued_by_text: str | None

    @property
    def is_backfilled(self) -> bool:
        return not (self.queued_by_text or "").startswith("schedule ")


def latest_ended(sql: Sql, project: str, flow: str, limit: int) -> list[EndedRun]:
    """Return the newest of a flow's ended runs, each with the beginning of its error."""
    # With `flow = ?`, PostgreSQL may walk the primary key instead, through the whole backlog.
    source = """giveway_runs r WHERE flow BETWEEN ? AND ? AND project = ?
        AND ended_at IS NOT NULL ORDER BY flow DESC, id DESC LIMIT ?"""
    retried_at = f"""(SELECT a.retried_at {_OF_RUN} AND a.retry_kind != 'automatic'
        ORDER BY a.number DESC LIMIT 1)"""
    return select(
        sql,
        EndedRun,
        source,
        (flow, flow, project, limit),
        queued_at=f"coalesce({retried_at}, created_at)",
        error=f"substr(error, 1, {ERROR_WIDTH})",
    )


def latest_ticks(sql: Sql, project: str, schedule: str, limit: int) -> list[TickRun]:
    """Return the ticks that have a run, the newest first."""
    return _ticks(sql, project, schedule, "DESC", limit)


def earliest_tick(sql: Sql, project: str, schedule: str) -> list[TickRun]:
    return _ticks(sql, project, schedule, "ASC", 1)


def _ticks(sql: Sql, project: str, schedule: str, order: str, limit: int) -> list[TickRun]:
    source = f"""(SELECT at, run_id FROM giveway_ticks WHERE project = ? AND schedule = ?
        ORDER BY at {order} LIMIT ?) AS t JOIN giveway_runs r ON r.id = t.run_id
        ORDER BY at {order}"""
    began = f"coalesce((SELECT a.began_at {_OF_RUN} AND a.number = 1), r.began_at)"
    return select(sql, TickRun, source, (project, schedule, limit), first_began_at=began)

"""The statements behind the metrics. None reads more history than the events that it is given."""

from typing import NamedTuple

from giveway.store.database import Row, Sql


class Passage(NamedTuple):
    """An event of a run, with when the run was last queued and last begun."""

    at: float
    kind: str
    data: str
    project: str
    flow: str
    queued_at: float | None
    began_at: float | None


def passages(sql: Sql, after: int, up_to: int, since: float) -> list[Passage]:
    latest = """(SELECT p.at FROM giveway_events p
        WHERE p.run_id = e.run_id AND p.seq < e.seq AND p.kind = ? ORDER BY p.seq DESC LIMIT 1)"""
    rows = sql.rows(
        f"""SELECT e.at, e.kind, e.data, r.project, r.flow, {latest}, {latest}
        FROM giveway_events e JOIN giveway_runs r ON r.id = e.run_id
        WHERE e.seq > ? AND e.seq <= ? AND e.at >= ? AND e.kind IN ('dequeued', 'run_ended')""",
        ("queued", "dequeued", after, up_to, since),
    )
    return [Passage(*row) for row in rows]


def going(sql: Sql) -> list[Row]:
    return sql.rows(
        """SELECT id, project, queue, status, standing FROM giveway_runs
        WHERE ended_at IS NULL AND began_at IS NOT NULL"""
    )

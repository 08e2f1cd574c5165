"""The latest part of what happened in a run, the newest first."""

from giveway.common.outcomes import Outcome, Result
from giveway.store.database import Row, Sql
from giveway.store.searching import FINISHED, LIVE


def events(sql: Sql, run_id: int, before: int, limit: int) -> list[Row]:
    return sql.rows(
        """SELECT seq, at, run_id, kind, data FROM giveway_events
        WHERE run_id = ? AND seq < ? ORDER BY seq DESC LIMIT ?""",
        (run_id, before, limit),
    )


def turns(sql: Sql, run_id: int, limit: int) -> list[Row]:
    """The time and kind of each event."""
    statement = "SELECT at, kind FROM giveway_events WHERE run_id = ? ORDER BY seq DESC LIMIT ?"
    return sql.rows(statement, (run_id, limit))


def outcomes(sql: Sql, run_id: int, before: int, limit: int, width: int) -> list[Outcome]:
    """A value longer than `width` is given as empty text, which is no JSON."""
    rows = sql.rows(
        """SELECT seq, name, kind, digest, status,
            CASE WHEN length(value) <= ? THEN value ELSE '' END, attempt, started_at, ended_at
        FROM giveway_outcomes WHERE run_id = ? AND seq < ? ORDER BY seq DESC LIMIT ?""",
        (width, run_id, before, limit),
    )
    return [Outcome(*row[:4], Result(row[4]), *row[5:]) for row in rows]  # type: ignore[call-arg]


def waits_for_work(sql: Sql, run_id: int, limit: int) -> list[Row]:
    """When it waited on runs or tasks, as far as its latest outcomes tell."""
    return sql.rows(
        """SELECT started_at, ended_at FROM (
            SELECT kind, started_at, ended_at FROM giveway_outcomes
            WHERE run_id = ? ORDER BY seq DESC LIMIT ?
        ) AS latest WHERE kind IN ('runs', 'blockers', 'steps')""",
        (run_id, limit),
    )


def logs(sql: Sql, run_id: int, place: tuple[int, int], limit: int, width: int) -> list[Row]:
    return sql.rows(
        f"""SELECT epoch, number, at, step, source,
            CASE WHEN length(text) > {width} THEN substr(text, 1, {width}) || '…' ELSE text END
        FROM giveway_logs WHERE run_id = ? AND (epoch, number) < (?, ?)
        ORDER BY epoch DESC, number DESC LIMIT ?""",
        (run_id, *place, limit),
    )


def finished_between(
    sql: Sql, project: str, queue: str, start: float, end: float, limit: int
) -> list[Row]:
    """The runs that ended in the queue between two times, and whom they could have served."""
    return sql.rows(
        f"""SELECT id, lent_by, parent_id, task_id, began_at, ended_at FROM giveway_runs
        WHERE project = ? AND queue = ? AND {FINISHED} AND ended_at BETWEEN ? AND ?
        ORDER BY ended_at DESC LIMIT ?""",
        (project, queue, start, end, limit),
    )


def going_since(sql: Sql, project: str, queue: str, start: float, limit: int) -> list[Row]:
    """As `finished_between`, for going runs."""
    return sql.rows(
        f"""SELECT id, lent_by, parent_id, task_id, began_at, ended_at FROM giveway_runs
        WHERE project = ? AND queue = ? AND {LIVE} AND began_at >= ?
        ORDER BY began_at DESC LIMIT ?""",
        (project, queue, start, limit),
    )

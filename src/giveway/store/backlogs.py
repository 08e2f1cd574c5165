"""The length of each long queue, so that telling a new run its place does not count the rest."""

from collections.abc import Iterable

from giveway.kernel import graph
from giveway.kernel.model import Queue
from giveway.store.database import Sql, scalar

_SAVE = """INSERT INTO giveway_backlogs VALUES (?, ?, ?)
    ON CONFLICT (project, queue) DO UPDATE SET queued = excluded.queued"""


def save(sql: Sql, queues: Iterable[Queue]) -> None:
    for queue in queues:
        name = queue.project, queue.name
        if queue.queued >= graph.LONG_QUEUE:
            sql.run(_SAVE, (*name, queue.queued))
        else:
            sql.run("DELETE FROM giveway_backlogs WHERE project = ? AND queue = ?", name)


def length(sql: Sql, project: str, queue: str) -> int | None:
    """How many runs are queued there. None for a short queue."""
    in_inbox = sql.among("SELECT run_id FROM giveway_inbox")  # the scheduler has not counted those
    statement = f"""SELECT queued + (
            SELECT count(*) FROM giveway_runs WHERE id {in_inbox} AND project = ? AND queue = ?)
        FROM giveway_backlogs WHERE project = ? AND queue = ?"""
    found: int | None = scalar(sql, statement, (project, queue) * 2)
    return found

"""The places of queued runs in line. In a long queue, the sizes of its sections are added up."""

from collections.abc import Iterable
from itertools import groupby, pairwise

from giveway.common.checks import MAX_ID
from giveway.kernel import sections
from giveway.kernel.model import Place
from giveway.store import queue_ranges
from giveway.store.database import Sql
from giveway.store.run_rows import RunRow


def in_line(sql: Sql, rows: Iterable[RunRow]) -> dict[int, int]:
    """Return the place of each of these runs that is queued. The first in a queue has 1."""
    queued = [row for row in rows if row.began_at is None and row.ended_at is None]
    queued.sort(key=lambda row: (row.project, row.queue, _place(row)))
    places = {}
    for _, group in groupby(queued, key=lambda row: (row.project, row.queue)):
        line = list(group)
        first = _from_sections(sql, line[0]) or _count(sql, sections.FRONT, line[0]) + 1
        places[line[0].id] = first
        if line[1:] and _count(sql, _place(line[0]), line[-1], len(line)) == len(line) - 1:
            places |= {row.id: place for place, row in enumerate(line, first)}  # None is between.
            continue
        # Each count goes on from the one before, so a page costs one walk along each queue.
        for ahead, row in pairwise(line):
            gap = _count(sql, _place(ahead), row, sections.SIZE)
            if gap < sections.SIZE:
                places[row.id] = places[ahead.id] + gap
            else:
                summed = _from_sections(sql, row)
                places[row.id] = summed or places[ahead.id] + _count(sql, _place(ahead), row)
    return places


def _from_sections(sql: Sql, row: RunRow) -> int | None:
    """Return the run's place, or None if no section covers it."""
    start = "minus_priority, position, run_id"
    up_to_it = f"giveway_sections WHERE project = ? AND queue = ? AND ({start}) <= (?, ?, ?)"
    # The scheduler has not yet counted the runs in the inbox.
    statement = f"""SELECT {start}, (SELECT sum(size) FROM {up_to_it}) - size + (
            SELECT count(*) FROM giveway_runs r
            WHERE id {sql.in_subquery("SELECT run_id FROM giveway_inbox")}
            AND project = s.project AND queue = s.queue
            AND (-priority, r.position, id) < (s.minus_priority, s.position, s.run_id))
        FROM (SELECT * FROM {up_to_it}
            ORDER BY minus_priority DESC, position DESC, run_id DESC LIMIT 1) AS s"""
    if (found := sql.row(statement, (row.project, row.queue, *_place(row)) * 2)) is None:
        return None
    return int(found[3]) + _count(sql, found[:3], row) + 1


def _count(sql: Sql, start: Place, row: RunRow, most: int = MAX_ID) -> int:
    """Count the queued runs from `start` on that stand before the run."""
    ranges = queue_ranges.between(row.project, row.queue, start, _place(row))
    return queue_ranges.count(sql, ranges, most)


def _place(row: RunRow) -> Place:
    return -row.priority, row.position, row.id

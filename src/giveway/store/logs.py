"""What runs have printed and logged."""

from collections.abc import Iterable

from giveway.common.reports import LogLine
from giveway.store.database import Row, Sql


def append(sql: Sql, run_id: int, epoch: int, lines: Iterable[LogLine]) -> None:
    # A worker sends lines again when it cannot know that they arrived.
    sql.run_many(
        "INSERT INTO giveway_logs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [
            (run_id, epoch, line.number, line.at, line.step, line.source, line.text)
            for line in lines
        ],
    )


def after(sql: Sql, run_id: int, place: tuple[int, int], limit: int) -> list[Row]:
    return sql.rows(
        """SELECT epoch, number, at, step, source, text FROM giveway_logs
        WHERE run_id = ? AND (epoch, number) > (?, ?) ORDER BY epoch, number LIMIT ?""",
        (run_id, *place, limit),
    )

"""A run's stored outcomes: only ever appended to, except by a retry."""

from collections.abc import Iterable

from giveway.common.outcomes import Outcome, Result
from giveway.store.database import Row, Sql, rows_for

_COLUMNS = "seq, name, kind, digest, status, value, attempt, started_at, ended_at"


def append(sql: Sql, outcomes: Iterable[tuple[int, Outcome]]) -> None:
    sql.run_many(
        f"INSERT INTO giveway_outcomes (run_id, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                run_id,
                outcome.seq,
                outcome.name,
                outcome.kind,
                outcome.digest,
                str(outcome.status),
                outcome.value,
                outcome.attempt,
                outcome.started_at,
                outcome.ended_at,
            )
            for run_id, outcome in outcomes
        ],
    )


def after(sql: Sql, run_id: int, seq: int = 0, limit: int = 2**62) -> list[Outcome]:
    rows = sql.rows(
        f"""SELECT {_COLUMNS} FROM giveway_outcomes
        WHERE run_id = ? AND seq > ? ORDER BY seq LIMIT ?""",
        (run_id, seq, limit),
    )
    return list(map(_outcome, rows))


def in_brief(sql: Sql, run_id: int, longest: int) -> list[Outcome]:
    """All of a run's outcomes. A value of more than `longest` characters is left empty."""
    columns = _COLUMNS.replace("value", "CASE WHEN length(value) <= ? THEN value ELSE '' END")
    statement = f"SELECT {columns} FROM giveway_outcomes WHERE run_id = ? ORDER BY seq"
    return list(map(_outcome, sql.rows(statement, (longest, run_id))))


def _outcome(row: Row) -> Outcome:
    return Outcome(*row[:4], Result(row[4]), *row[5:])  # type: ignore[call-arg]


def last_seqs(sql: Sql, run_ids: Iterable[int]) -> dict[int, int]:
    statement = "SELECT run_id, max(seq) FROM giveway_outcomes WHERE run_id IN ({ids}) GROUP BY 1"
    return dict(rows_for(sql, statement, run_ids))


def remove(sql: Sql, run_id: int, seqs: Iterable[int]) -> None:
    statement = "DELETE FROM giveway_outcomes WHERE run_id = ? AND seq = ?"
    sql.run_many(statement, [(run_id, seq) for seq in seqs])


def rename(sql: Sql, run_id: int, names: dict[int, str]) -> None:
    statement = "UPDATE giveway_outcomes SET name = ? WHERE run_id = ? AND seq = ?"
    sql.run_many(statement, [(name, run_id, seq) for seq, name in names.items()])

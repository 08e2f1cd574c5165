"""A run's stored outcomes. Only a retry, or the return of a signal, changes one."""

from collections.abc import Iterable

from msgspec.structs import astuple

from giveway.common.files.references import PREFIX
from giveway.common.outcomes import Outcome, Result
from giveway.store.database import Sql, rows_for, scalar
from giveway.store.queries import insert, select

_INSERT = insert("giveway_outcomes", ("run_id", *Outcome.__struct_fields__))


def append(sql: Sql, outcomes: Iterable[tuple[int, Outcome]]) -> None:
    sql.run_many(_INSERT, [(run_id, *astuple(outcome)) for run_id, outcome in outcomes])


def after(sql: Sql, run_id: int, seq: int = 0, limit: int = 2**62) -> list[Outcome]:
    return _select(sql, "run_id = ? AND seq > ? ORDER BY seq LIMIT ?", (run_id, seq, limit))


def before(sql: Sql, run_id: int, seq: int, limit: int, longest: int) -> list[Outcome]:
    """Return outcomes, the newest first. A value of over `longest` characters is left empty."""
    where = "run_id = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
    return _select(sql, where, (run_id, seq, limit), longest)


def without_long_values(sql: Sql, run_id: int, longest: int) -> list[Outcome]:
    """Return all of a run's outcomes. A value of over `longest` characters is left empty."""
    return _select(sql, "run_id = ? ORDER BY seq", (run_id,), longest)


def latest_named(sql: Sql, run_id: int, name: str) -> Outcome | None:
    found = _select(sql, "run_id = ? AND name = ? ORDER BY seq DESC LIMIT 1", (run_id, name))
    return found[0] if found else None


def first_value(sql: Sql, run_id: int, name: str) -> str | None:
    """Return the value of a run's first outcome, if that has this name and is done."""
    statement = """SELECT CASE WHEN name = ? AND status = 'done' THEN value END
        FROM giveway_outcomes WHERE run_id = ? ORDER BY seq LIMIT 1"""
    value: str | None = scalar(sql, statement, (name, run_id))
    return value


def statuses(sql: Sql, run_id: int, limit: int) -> list[tuple[int, str, str, str]]:
    """Return the seq, name, kind and status of each outcome but the back-offs, in order."""
    statement = """SELECT seq, name, kind, status FROM giveway_outcomes
        WHERE run_id = ? AND kind != 'backoff' ORDER BY seq LIMIT ?"""
    return sql.rows(statement, (run_id, limit))


def values(sql: Sql, run_id: int, seqs: Iterable[int], longest: int) -> list[tuple[int, str]]:
    """Return seqs with their values, but for values of over `longest` characters."""
    source = f"giveway_outcomes WHERE run_id = {run_id:d} AND seq IN ({{ids}})"
    return rows_for(sql, f"SELECT seq, value FROM {source} AND length(value) <= {longest:d}", seqs)


def with_files(sql: Sql, run_id: int) -> list[Outcome]:
    return _select(sql, "run_id = ? AND value LIKE ? ORDER BY seq", (run_id, f"%{PREFIX}%"))


def _select(sql: Sql, where: str, params: tuple[object, ...], longest: int = 0) -> list[Outcome]:
    value = f"CASE WHEN length(value) <= {longest} THEN value ELSE '' END" if longest else "value"
    found = select(sql, Outcome, f"giveway_outcomes WHERE {where}", params, value=value)
    for outcome in found:
        outcome.status = Result(outcome.status)
    return found


def times_waiting_for_work(sql: Sql, run_id: int, limit: int) -> list[tuple[float, float]]:
    """Return when a run waited on runs or tasks, as far as its latest outcomes tell."""
    statement = """SELECT started_at, ended_at FROM (
            SELECT kind, started_at, ended_at FROM giveway_outcomes
            WHERE run_id = ? ORDER BY seq DESC LIMIT ?
        ) AS latest WHERE kind IN ('runs', 'blockers', 'steps')"""
    return sql.rows(statement, (run_id, limit))


def last_seqs(sql: Sql, run_ids: Iterable[int]) -> dict[int, int]:
    statement = "SELECT run_id, max(seq) FROM giveway_outcomes WHERE run_id IN ({ids}) GROUP BY 1"
    return dict(rows_for(sql, statement, run_ids))


def remove(sql: Sql, run_id: int, seqs: Iterable[int]) -> None:
    statement = "DELETE FROM giveway_outcomes WHERE run_id = ? AND seq = ?"
    sql.run_many(statement, [(run_id, seq) for seq in seqs])


def set_status(sql: Sql, run_id: int, seq: int, status: Result) -> None:
    statement = "UPDATE giveway_outcomes SET status = ? WHERE run_id = ? AND seq = ?"
    sql.run(statement, (str(status), run_id, seq))


def rename(sql: Sql, run_id: int, names: dict[int, str]) -> None:
    statement = "UPDATE giveway_outcomes SET name = ? WHERE run_id = ? AND seq = ?"
    sql.run_many(statement, [(name, run_id, seq) for seq, name in names.items()])

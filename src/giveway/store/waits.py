"""Open waits. A wait's row is deleted in the transaction that stores its outcome."""

from collections.abc import Iterable, Iterator

import msgspec

from giveway.common.waits import WaitKind, WaitSpec
from giveway.kernel.model import Run, Wait
from giveway.store.database import Sql, rows_for

_SELECT = "SELECT run_id, name, kind, terms FROM giveway_waits"


def save(sql: Sql, waits: Iterable[Wait]) -> None:
    closed, still_open = [], []
    for wait in waits:
        if wait.run.waits.get(wait.name) is wait:
            still_open.append((wait.run.id, wait.name, str(wait.kind), _encode_terms(wait)))
        else:
            closed.append((wait.run.id, wait.name))
    if closed:
        sql.run_many("DELETE FROM giveway_waits WHERE run_id = ? AND name = ?", closed)
    if still_open:
        sql.run_many(
            """INSERT INTO giveway_waits (run_id, name, kind, terms) VALUES (?, ?, ?, ?)
            ON CONFLICT (run_id, name)
            DO UPDATE SET kind = excluded.kind, terms = excluded.terms""",
            still_open,
        )


def load(sql: Sql, runs: dict[int, Run]) -> Iterator[Wait]:
    for run_id, *row in sql.rows(f"{_SELECT} ORDER BY run_id, name"):
        yield Wait(run=runs[run_id], **msgspec.structs.asdict(_decode(*row)))


def of_runs(sql: Sql, run_ids: Iterable[int]) -> list[tuple[int, WaitSpec]]:
    """Return the open waits by run id, oldest first. Timers of asyncio say least, and come last."""
    rows = rows_for(sql, _SELECT + " WHERE run_id IN ({ids})", run_ids)
    found = [(run_id, _decode(*row)) for run_id, *row in rows]
    return sorted(found, key=lambda item: (item[1].kind is WaitKind.TIMER, item[1].opened_at))


def for_signals(
    sql: Sql, project: str, name: str | None, after_id: int, limit: int
) -> list[tuple[int, WaitSpec]]:
    """Return the open waits for a signal of that name, or of any, by run id."""
    # This text can stand nowhere else in the JSON, since quotes inside a string are escaped.
    named = '"signal":{"name":' + ("" if name is None else msgspec.json.encode(name).decode())
    statement = f"""{_SELECT} WHERE run_id > ? AND kind = 'signal'
        AND replace(terms, ?, '') != terms
        AND (SELECT project FROM giveway_runs WHERE id = run_id) = ?
        ORDER BY run_id, name LIMIT ?"""
    rows = sql.rows(statement, (after_id, named, project, limit))
    return [(run_id, _decode(*row)) for run_id, *row in rows]


def awaited_run_ids(sql: Sql) -> set[int]:
    rows = sql.stream(f"{_SELECT} WHERE kind = ?", (str(WaitKind.RUNS),))
    return {run_id for _, *row in rows for run_id in _decode(*row).targets}


def _encode_terms(wait: Wait) -> str:
    terms = msgspec.to_builtins(WaitSpec(*(getattr(wait, f) for f in WaitSpec.__struct_fields__)))
    del terms["name"], terms["kind"]  # They have columns of their own.
    return msgspec.json.encode(terms).decode()


def _decode(name: str, kind: str, terms: str) -> WaitSpec:
    fields = msgspec.json.decode(terms, type=dict)
    return msgspec.convert(fields | {"name": name, "kind": kind}, WaitSpec)

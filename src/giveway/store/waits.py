"""Open waits. A wait's row goes in the transaction that stores its outcome."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from giveway.common.status import WaitKind
from giveway.kernel.model import Run, Wait
from giveway.store.database import Sql, rows_for


class WaitTerms(Struct, omit_defaults=True, gc=False):
    opened_at: float
    digest: str = ""
    release: bool = False
    deadline: float | None = None
    targets: list[int] = []
    fail_fast: bool = False
    parallel: bool = False
    question: str | None = None


_decode = msgspec.json.Decoder(WaitTerms).decode


def save(sql: Sql, waits: Iterable[Wait]) -> None:
    closed, still_open = [], []
    for wait in waits:
        if wait.run.waits.get(wait.name) is wait:
            terms = WaitTerms(*(getattr(wait, name) for name in WaitTerms.__struct_fields__))
            encoded = msgspec.json.encode(terms).decode()
            still_open.append((wait.run.id, wait.name, str(wait.kind), encoded))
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
    for run_id, name, kind, terms in sql.rows("SELECT * FROM giveway_waits ORDER BY run_id, name"):
        fields = msgspec.structs.asdict(_decode(terms))
        yield Wait(run=runs[run_id], name=name, kind=WaitKind(kind), **fields)


def of_runs(sql: Sql, run_ids: Iterable[int]) -> list[tuple[int, str, WaitKind, WaitTerms]]:
    """Each run's open waits, the oldest first, and asyncio's timers last: they say least."""
    rows = rows_for(sql, "SELECT * FROM giveway_waits WHERE run_id IN ({ids})", run_ids)
    found = [(run_id, name, WaitKind(kind), _decode(terms)) for run_id, name, kind, terms in rows]
    return sorted(found, key=lambda wait: (wait[2] is WaitKind.TIMER, wait[3].opened_at))

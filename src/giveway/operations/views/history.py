"""What happened in a run: its events, steps and log."""

import msgspec

from giveway.common.outcomes import CALL, STEP, Failure, Outcome, Result
from giveway.common.status import WaitKind
from giveway.operations.views.runs import row_of
from giveway.operations.views.shapes import PAGE, View, moment, page, place, stored_value
from giveway.store import events as stored_events
from giveway.store import logs as stored_logs
from giveway.store import outcomes
from giveway.store.database import Sql


def events(sql: Sql, run_id: int | None, cursor: str | None = None, limit: int = PAGE) -> View:
    """Of one run, or of the whole database. An event's `seq` is a cursor too."""
    if run_id is not None:
        row_of(sql, run_id)
    found = stored_events.after(sql, (place(cursor) or [0])[0], limit + 1, run_id)
    rows, following = page(found, limit, lambda row: row[0])
    items = [
        {"seq": seq, "at": moment(at), "run_id": its_run, "kind": kind, "data": stored_value(data)}
        for seq, at, its_run, kind, data in rows
    ]
    return {"items": items, "next": following}


def steps(sql: Sql, run_id: int, cursor: str | None = None, limit: int = PAGE) -> View:
    """Steps, calls and waits that have an outcome, in the order of delivery."""
    row_of(sql, run_id)
    found = outcomes.after(sql, run_id, (place(cursor) or [0])[0], limit + 1)
    rows, following = page(found, limit, lambda outcome: outcome.seq)
    return {"items": [_step(outcome) for outcome in rows], "next": following}


def logs(sql: Sql, run_id: int, cursor: str | None = None, limit: int = PAGE) -> View:
    """Each line carries the `cursor` that follows it, for reading on once there is more."""
    row_of(sql, run_id)
    epoch, number = place(cursor, 2) or (0, 0)
    items = [
        {"cursor": f"{e}.{n}", "at": moment(at), "step": step, "source": source, "text": text}
        for e, n, at, step, source, text in stored_logs.after(
            sql, run_id, (epoch, number), limit + 1
        )
    ]
    items, following = page(items, limit, lambda line: line["cursor"])
    return {"items": items, "next": following}


def _step(outcome: Outcome) -> View:
    result, error = None, None
    if outcome.kind in (STEP, CALL) and outcome.status is not Result.DONE:
        failure = msgspec.json.decode(outcome.value, type=Failure)
        error = f"{failure.name}: {failure.message}\n\n{failure.traceback}".rstrip()
    else:
        result = stored_value(outcome.value)
    if result is not None and outcome.kind == WaitKind.RUNS:
        result = [{"run_id": verdict[0], "status": verdict[2]} for verdict in result]
    elif result is not None and outcome.kind == WaitKind.ASK:
        result["value"] = stored_value(result["value"])
    return {
        "seq": outcome.seq,
        "name": outcome.name,
        "kind": outcome.kind,
        "status": outcome.status,
        "attempt": outcome.attempt,
        "result": result,
        "error": error,
        "started_at": moment(outcome.started_at),
        "ended_at": moment(outcome.ended_at),
    }

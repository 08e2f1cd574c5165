"""Signals that no run has taken, and the runs that wait for one."""

import json
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from typing_extensions import TypedDict

from giveway.common import checks
from giveway.common.waits import WaitSpec
from giveway.operations.views import projects, runs
from giveway.operations.views.paging import Page, cursor_number, page
from giveway.operations.views.shapes import (
    PAGE,
    Doc,
    TemplateData,
    Time,
    iso_time,
    stored_value,
    view_of,
)
from giveway.store import signals, waits
from giveway.store.database import Sql

MAX_VALUE = 2**20  # bytes. The scheduler checks a value's type, and serves nobody meanwhile.
SEARCHED = 5_000  # Refused signals are looked for among this many untaken ones.

_SHOWN_VALUE = 4_000  # characters

_Problem = Annotated[str | None, Doc("Why the value does not fit the type that a run waits for.")]


class SentSignal(TypedDict):
    id: Annotated[int, Doc("The id of the signal.")]
    status: Literal["stored", "taken", "wrong_type"]
    run_id: Annotated[int | None, Doc("The run that has taken it.")]
    problem: _Problem


class Signal(TypedDict):
    id: int
    project: str
    name: str
    value: Any
    omitted: Annotated[bool, Doc(f"The value is left out, as no page of up to {PAGE} does.")]
    problem: _Problem
    idempotency_key: str | None
    sent_by: str
    sent_at: Time
    expires_at: Time


class Latest(NamedTuple):
    untaken: Page[Signal]
    refused: list[Signal]
    refused_count: int
    is_whole: bool  # Every untaken signal was looked at for `refused`.


def latest(
    sql: Sql, now: float, project: str, name: str | None, cursor: str | None, limit: int
) -> Latest:
    """List untaken signals, the newest first, and apart the refused ones among them and earlier."""

    def views(ids: list[int]) -> list[Signal]:
        return [_view(row) for row in signals.by_ids(sql, ids, _SHOWN_VALUE)]

    before = cursor_number(cursor, checks.MAX_ID)
    found = signals.latest_untaken_ids(sql, now, project, name, before, SEARCHED)
    refused = [signal_id for signal_id, is_refused in found if is_refused]
    shown = page([signal_id for signal_id, _ in found], limit, str, views)
    return Latest(shown, views(refused[:limit]), len(refused), len(found) < SEARCHED)


def waiters(
    sql: Sql, project: str, name: str | None, cursor: str | None, limit: int
) -> Page[TemplateData]:
    """List the waits for a signal, each with a summary of its run, the oldest run first."""
    found = waits.for_signals(sql, project, name, cursor_number(cursor), limit + 1)
    # A page ends between two runs, unless one run's waits fill it.
    if len(found) > limit and (whole := [it for it in found if it[0] != found[-1][0]]):
        limit = len(whole)
    return page(found, limit, lambda row: row[0], partial(_with_runs, sql))


def first_waiter(sql: Sql, project: str, name: str) -> int | None:
    """Return the run to which a signal of that name is offered first."""
    found = waits.for_signals(sql, project, name, 0, checks.MAX_ID)
    turns = [(wait.signal.turn, run_id) for run_id, wait in found if wait.signal]
    return min(turns)[1] if turns else None


def awaited_by(sql: Sql, run_id: int) -> list[TemplateData]:
    """Return a run's open waits for a signal."""
    return [_wait(wait) for _, wait in waits.of_runs(sql, [run_id]) if wait.signal]


def untaken(
    sql: Sql,
    now: float,
    project: str | None,
    name: str | None = None,
    cursor: str | None = None,
    limit: int = PAGE,
) -> Page[Signal]:
    """List unexpired signals, the oldest first. A long page leaves out large values."""
    name = None if name is None else checks.name("A signal's name", name)
    project, longest = projects.filter_name(sql, project), MAX_VALUE * PAGE // limit
    found = signals.untaken(sql, now, project, name, cursor_number(cursor), limit + 1, longest)
    return page(found, limit, lambda row: row.id, lambda rows: map(_view, rows))


def every_untaken(sql: Sql, now: float, project: str, name: str | None) -> list[Signal]:
    name = None if name is None else checks.name("A signal's name", name)
    rows = signals.untaken(sql, now, project, name, 0, checks.MAX_ID, MAX_VALUE)
    return [_view(row) for row in rows]


def _with_runs(sql: Sql, found: list[tuple[int, WaitSpec]]) -> list[TemplateData]:
    known = {run["id"]: run for run in runs.summaries(sql, [run_id for run_id, _ in found])}
    return [_wait(wait) | {"run": known[run_id]} for run_id, wait in found]


def _wait(wait: WaitSpec) -> TemplateData:
    assert wait.signal is not None
    return {
        "name": wait.name,
        "signal": wait.signal.name,
        "schema": json.loads(wait.signal.schema or "{}"),
        "since": iso_time(wait.opened_at),
        "until": iso_time(wait.deadline),
    }


def _view(row: signals.Signal) -> Signal:
    return view_of(Signal, row, value=stored_value(row.value or None), omitted=not row.value)

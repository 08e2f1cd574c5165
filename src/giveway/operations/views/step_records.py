"""What the store knows of a YAML run's steps, from which their states are worked out."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from giveway.common import step_paths
from giveway.common.status import Status
from giveway.common.waits import WaitKind
from giveway.operations.views import runs
from giveway.operations.views.shapes import stored_value
from giveway.store import outcomes, timelines, waits
from giveway.store.database import Sql
from giveway.store.run_rows import read_options, read_state

MAX_OUTCOMES = 250_000
_MAX_RESULT = 2**20  # characters


class OpenWait(NamedTuple):
    name: str
    kind: WaitKind
    needs_you: bool  # It is a question, or waits for a child or a task that needs a person.


class StepRecords(NamedTuple):
    stored: list[tuple[int, str, str, str]]  # Each is an outcome's seq, name, kind and status.
    waits: list[OpenWait]
    in_flight: list[str]
    last_in_flight: list[str]  # These were in flight at the last report of a run that has ended.
    has_task: bool
    ending: str | None  # Once `finally` has begun, this is how the other steps have ended.


def definition(sql: Sql, run_id: int) -> str | None:
    """Return the JSON with a run's copy of its file, if it has stored one."""
    return outcomes.first_value(sql, run_id, f"{step_paths.DEFINITION}#1")


def read(sql: Sql, run_id: int, *, has_finally: bool) -> StepRecords | None:
    """Return None if the run has over `MAX_OUTCOMES` outcomes."""
    stored = outcomes.statuses(sql, run_id, MAX_OUTCOMES + 1)
    if len(stored) > MAX_OUTCOMES:
        return None
    row = runs.row_of(sql, run_id)
    activity = stored_value(row.activity) or {}
    reported = [it for it in (activity.get("step"), *activity.get("other_steps", ())) if it]
    status = has_finally and outcomes.latest_named(sql, run_id, f"{step_paths.STATUS}#1")
    return StepRecords(
        stored,
        _open_waits(sql, row),
        reported if read_state(row.standing).executing else [],
        reported if row.ended_at else [],
        (row.task_id or read_options(row.terms).acts_for) is not None,
        stored_value(status.value).get("status") if status else None,
    )


def results(sql: Sql, run_id: int, seqs: Iterable[int]) -> dict[int, Any]:
    """Return what these steps or commands have stored, by seq. Large values are left out."""
    return {seq: stored_value(it) for seq, it in outcomes.values(sql, run_id, seqs, _MAX_RESULT)}


def _open_waits(sql: Sql, run: runs.RunRow) -> list[OpenWait]:
    found = [wait for _, wait in waits.of_runs(sql, [run.id])]
    children = {it.name: it.targets for it in found if it.kind is WaitKind.RUNS}
    rows = timelines.by_ids(sql, [child for ids in children.values() for child in ids])
    asking = {row.id for row in rows if row.status == Status.NEEDS_YOU}
    return [
        OpenWait(
            it.name,
            it.kind,
            it.kind is WaitKind.ASK
            or (it.kind is WaitKind.STEPS and run.status == Status.NEEDS_YOU)
            or not asking.isdisjoint(children.get(it.name, ())),
        )
        for it in found
    ]

"""What a start would do to other runs, and what it has done, so that a person can be told."""

from collections.abc import Sequence
from typing import NamedTuple

from giveway.common.commands import Start
from giveway.common.status import ENDED, OnBusy, Status
from giveway.operations.views.shapes import MAX_PAGE
from giveway.store import listings, runs, searching
from giveway.store.database import Sql
from giveway.store.run_rows import RunRow, read_options
from giveway.store.searching import Search

_GOING = sorted(set(Status) - ENDED - {Status.QUEUED, Status.STOPPING})


class Rivals(NamedTuple):
    """The runs that a start would stop, up to a page of each kind."""

    going: list[int]
    queued: list[int]
    newest_id: int  # A start that is answered with no higher id has made no run.


def rivals(sql: Sql, start: Start) -> Rivals:
    """Foresee `kernel/starts.py`. It may still spare a queued run that another waits for."""
    spec, going, queued = start.flow, [], []
    key = spec.key_for(start.params[0])

    def live(statuses: Sequence[Status], of_key: bool) -> list[RunRow]:
        search = Search(
            {"project": spec.project, "flow": spec.name}, statuses, key if of_key else None
        )
        rows = listings.runs_by_id(sql, searching.newest_ids(sql, search, None, MAX_PAGE))
        return [row for row in rows if row.run_key == key or not of_key]

    if start.force_removal:
        going = [row.id for row in live(_GOING, of_key=False)]
    elif spec.on_busy is OnBusy.REPLACE:
        ticks = {row.id: read_options(row.terms).tick for row in live(_GOING, of_key=True)}
        going = [run_id for run_id, tick in ticks.items() if not (tick and tick.irreplaceable)]
    if spec.on_busy is OnBusy.LATEST:
        rows = [row for row in live([Status.QUEUED], of_key=True) if not row.task_id]
        queued = [row.id for row in rows if not (read_options(row.terms).tick or _is_attached(row))]
    return Rivals(going, queued, runs.last_id(sql))


def stopped(sql: Sql, foreseen: Rivals, run_id: int) -> list[int]:
    """Return those of the rivals that the start of this run has stopped."""
    rows = listings.runs_by_id(sql, sorted(foreseen.going + foreseen.queued))
    return [row.id for row in rows if row.stop_reason == f"replaced by run {run_id}"]


def _is_attached(row: RunRow) -> bool:
    return row.parent_id is not None and not read_options(row.terms).detached

"""What became of a schedule's latest ticks, and what a backfill would queue."""

from typing import Literal, NamedTuple

from giveway.common import backfills, cron
from giveway.common.status import ENDED
from giveway.operations.views.shapes import TemplateData, View, iso_time
from giveway.operations.views.timeline import seconds
from giveway.store import expectations, flow_history, pruning, retired_flows, schedules, ticks
from giveway.store.database import Sql
from giveway.store.expectations import Expectation
from giveway.store.flow_history import TickRun

LATE_AFTER = 60.0  # A tick is late if its run has not begun after this many seconds.

_FIRING = 10.0  # A tick may take this many seconds to get its run.

Timing = Literal["on_time", "late", "backfilled", "never_began", "no_run"]


class Tick(NamedTuple):
    at: float
    timing: Timing
    run_id: int | None = None
    status: str | None = None
    delay: float | None = None  # These are the seconds until its run began, or until now.


class BackfillPlan(NamedTuple):
    new: list[float]
    skipped: int  # This many ticks have a run already.


def with_latest(sql: Sql, schedule: View, now: float, limit: int) -> TemplateData:
    """Return a schedule with its latest `ticks`."""
    return _with_flags(sql, schedule, now) | {"ticks": _latest(sql, schedule, now, limit)}


def with_last_run(sql: Sql, schedule: View, now: float) -> TemplateData:
    """Return a schedule with its `last` tick that has a run."""
    found = flow_history.latest_ticks(sql, schedule["project"], schedule["name"], 1)
    return _with_flags(sql, schedule, now) | {"last": found[0] if found else None}


def overdue_successes(sql: Sql, project: str, flow: str) -> list[Expectation]:
    """Return the flow's `expect_every`, and those of its schedules, that are missed at present."""
    return expectations.missed(sql, project, flow)


def backfill_plan(sql: Sql, schedule: View, start: str, end: str, now: float) -> BackfillPlan:
    times = backfills.ticks(schedule["cron"], schedule["tz"], start, end, now)
    names = schedule["project"], schedule["name"]
    known = ticks.runs_between(sql, *names, times[0], times[-1]) if times else {}
    new = [at for at in times if at not in known]
    return BackfillPlan(new, len(times) - len(new))


def _latest(sql: Sql, schedule: View, now: float, limit: int) -> list[Tick]:
    """Return the latest ticks, the oldest first.

    A tick without a run leaves no record, so those are worked out from the present cron line, for
    as long as that has held with no pause.
    """
    line, zone = schedule["cron"], schedule["tz"]
    stored = flow_history.latest_ticks(sql, schedule["project"], schedule["name"], limit)
    found = {it.at: _tick(it, now) for it in stored}
    # While it is paused, ticks are left out on purpose.
    end = now - _FIRING if schedule["next_tick"] else max(found, default=0.0)
    first = cron.next_tick(line, zone, _known_since(sql, schedule, stored, now) - 1)
    [row] = schedules.named(sql, schedule["name"], schedule["project"])
    if first is not None and first <= end and (since := row.ticking_since) != schedules.UNPLANNED:
        expected = cron.last_ticks(line, zone, first, end, limit)
        found |= {at: Tick(at, "no_run") for at in expected if at >= since and at not in found}
    return sorted(found.values())[-limit:]


def _known_since(sql: Sql, schedule: View, stored: list[TickRun], now: float) -> float:
    """Return a time from which the schedule has existed, and its runs have been kept."""
    ticked = [*stored, *flow_history.earliest_tick(sql, schedule["project"], schedule["name"])]
    times = [now, *(it.created_at if it.is_backfilled else it.at for it in ticked)]
    if schedule["next_tick"]:
        times.append(seconds(schedule["next_tick"]))
    kept_for = pruning.retention(sql)
    return min(times) if kept_for is None else max(min(times), now - kept_for)


def _with_flags(sql: Sql, schedule: View, now: float) -> TemplateData:
    due = schedule["next_tick"]
    return {
        **schedule,
        "is_overdue": due is not None and due < iso_time(now - _FIRING),
        "flow_retired": not due
        and (schedule["project"], schedule["flow"]) in retired_flows.every(sql),
    }


def _tick(run: TickRun, now: float) -> Tick:
    if run.first_began_at is None and run.status in ENDED:
        return Tick(run.at, "never_began", run.run_id, run.status)
    if run.is_backfilled:
        return Tick(run.at, "backfilled", run.run_id, run.status)
    delay = (run.first_began_at or now) - run.at
    return Tick(run.at, "late" if delay > LATE_AFTER else "on_time", run.run_id, run.status, delay)

"""Commands on schedules."""

import math

from giveway.common import backfills
from giveway.common.commands import (
    Backfill,
    Backfilled,
    DeclareSchedules,
    DeleteSchedule,
    PauseSchedule,
    SetSchedule,
    TriggerSchedule,
)
from giveway.common.errors import Refused
from giveway.common.status import Status
from giveway.scheduler import ticks
from giveway.scheduler.unit_of_work import UnitOfWork
from giveway.store import runs, schedules
from giveway.store.schedules import Schedule


def set_schedule(uow: UnitOfWork, command: SetSchedule) -> None:
    spec, name = command.schedule, command.name
    uow.spec(spec.project, spec.flow).check_templates(spec.params)
    old = uow.timetable.schedules.get((spec.project, name))
    if old is not None and old.in_code:
        raise Refused(f"Schedule {name!r} is declared in code. Edit it there, or use another name.")
    uow.timetable.set_schedule(uow.sql, name, spec, uow.state.now)
    if (new := uow.timetable.schedules[spec.project, name]) != old:
        _announce(uow, new, "set")


def declare_schedules(uow: UnitOfWork, command: DeclareSchedules) -> None:
    flows = uow.specs.keys() - ticks.served_versions(uow.state).keys()
    wanted = [spec for spec in command.schedules if (spec.project, spec.flow) in flows]
    uow.timetable.add_unplanned(uow.sql, wanted, uow.state.now)


def pause_schedule(uow: UnitOfWork, command: PauseSchedule) -> None:
    schedule = _find(uow, command.project, command.name)
    if schedule.paused != command.paused:
        uow.timetable.set_paused(uow.sql, schedule, command.paused, uow.state.now)
        _announce(uow, schedule, "paused" if command.paused else "resumed")


def delete_schedule(uow: UnitOfWork, command: DeleteSchedule) -> None:
    schedule = _find(uow, command.project, command.name)
    is_served = (schedule.project, schedule.flow) in ticks.served_versions(uow.state)
    if schedule.in_code and (is_served or command.sender_has_flow):
        raise Refused(
            f"Schedule {schedule.name!r} is declared in code. Pause it, or remove it from the "
            "code, and it goes when a worker loads that."
        )
    uow.timetable.remove(uow.sql, schedule, uow.state.now)
    _announce(uow, schedule, "deleted")


def trigger_schedule(uow: UnitOfWork, command: TriggerSchedule) -> int:
    schedule = _find(uow, command.project, command.name)
    tick = ticks.tick_of(schedule, float(math.floor(uow.state.now)), irreplaceable=True)
    return ticks.queue(uow, schedule, [tick], command.by, ticks.served_versions(uow.state))[0]


def backfill(uow: UnitOfWork, command: Backfill) -> Backfilled:
    schedule = _find(uow, command.project, command.name)
    times = backfills.ticks(schedule.cron, schedule.tz, command.start, command.end, uow.state.now)
    served = ticks.served_versions(uow.state)
    new, earlier = ticks.queue_once(uow, schedule, times, command.by, served, irreplaceable=True)
    uow.flush()
    statuses = runs.statuses(uow.sql, earlier)
    bad = [run_id for run_id in earlier if statuses[run_id] in (Status.FAILED, Status.STOPPED)]
    return Backfilled(new, schedule.flow, len(earlier), bad)


def _find(uow: UnitOfWork, project: str, name: str) -> Schedule:
    schedule = uow.timetable.schedules.get((uow.project(project).name, name))
    if schedule is None:
        raise schedules.not_found(uow.sql, project, name)
    return schedule


def _announce(uow: UnitOfWork, schedule: Schedule, change: str) -> None:
    project, name = schedule.key
    data = {"project": project, "flow": schedule.flow, "schedule": name, "change": change}
    uow.state.announce("schedule_changed", **data)

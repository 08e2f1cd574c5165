"""Setting, pausing, triggering, backfilling and deleting schedules."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from giveway.common import checks, commands, cron, moments
from giveway.common.catalog import ScheduleSpec
from giveway.common.errors import InvalidInput
from giveway.common.forms import Form
from giveway.common.wording import brief
from giveway.operations import lookup, parameters
from giveway.operations.context import Context
from giveway.operations.views.schedules import Backfill
from giveway.store import schedules

MAX_PARAMS = 32_768  # characters; a backfill stores them once for each of its ticks


def save(
    context: Context,
    project: str,
    name: str,
    flow: str,
    options: cron.ScheduleOptions,
    params: Mapping[str, Any] | None,
    form: Form = Form.JSON,
) -> None:
    """Create the schedule, or replace all of it but its pause."""
    name, flow = _name(name), checks.name("flow", flow)
    if not isinstance(params, Mapping | None):
        raise InvalidInput(f"params must be a dict of parameters, not {brief(params)}.")
    code = context.loaded_flow(project, flow)
    store = code.parameters.store if code else parameters.store_unchecked
    with context.files():
        stored = store(params or {}, form)
    if len(stored) > MAX_PARAMS:
        raise InvalidInput(
            f"A schedule's parameters must be at most {MAX_PARAMS:,} characters of JSON, "
            f"not {len(stored):,}."
        )
    _set(context, project, name, flow, options, stored)


def set_options(context: Context, project: str, name: str, options: cron.ScheduleOptions) -> None:
    """Replace a schedule's options, and keep its flow and its parameters exactly as they are."""
    with context.client.reading() as sql:
        if not (found := schedules.named(sql, _name(name), project)):
            raise schedules.not_found(sql, project, name)
    _set(context, project, name, found[0].flow, options, found[0].params)


def set_paused(context: Context, project: str, name: str, paused: bool) -> None:
    """Leave out the schedule's ticks, or let them come again from now on."""
    context.send(commands.PauseSchedule(project, _name(name), paused))


def delete(context: Context, project: str, name: str) -> None:
    """Delete the schedule. Its runs stay, and queued ones still execute."""
    found = context.read(schedules.named, _name(name), project)
    has_flow = any(it.in_code and context.loaded_flow(project, it.flow) for it in found)
    context.send(commands.DeleteSchedule(project, name, has_flow))


def trigger(context: Context, project: str, name: str) -> int:
    """Queue a run of the schedule now, and return its id."""
    return int(context.send(commands.TriggerSchedule(project, _name(name), context.by)))


def backfill(context: Context, project: str, name: str, start: object, end: object) -> Backfill:
    """Queue each past tick from `start` to before `end` that has no run, in one transaction."""
    now = context.client.now()
    times = moments.as_text("start", start, now), moments.as_text("end", end, now)
    answer = context.send(commands.Backfill(project, _name(name), *times, context.by))
    queued, flow, skipped, unsuccessful = msgspec.convert(answer, commands.Backfilled)
    return Backfill(flow=flow, queued=queued, skipped=skipped, unsuccessful=unsuccessful)


def declare(context: Context, specs: Iterable[ScheduleSpec]) -> None:
    """Store the schedules of the caller's code, so that they can be named before a worker runs."""
    if specs := list(specs):
        stored = {it.id for it in context.read(schedules.every)}
        if any(spec.id not in stored for spec in specs):
            context.send(commands.DeclareSchedules(specs))


def without_worker(context: Context, specs: Iterable[ScheduleSpec]) -> list[ScheduleSpec]:
    """Return those of the declared schedules that no worker has stored."""
    stored = context.read(schedules.every)
    known = {it.id for it in stored if not it.awaits_worker}
    return [spec for spec in specs if spec.id not in known]


def project_of(context: Context, name: str) -> str | None:
    """Return the one project that has a schedule of this name."""
    found = context.read(schedules.named, _name(name))
    return lookup.only_project("Schedule", name, [it.project for it in found])


def _set(
    context: Context, project: str, name: str, flow: str, options: cron.ScheduleOptions, params: str
) -> None:
    spec = options.spec(project, flow, params, json.dumps([project, name], ensure_ascii=False))
    context.send(commands.SetSchedule(name, spec))


def _name(name: object) -> str:
    return checks.name("A schedule's name", name)

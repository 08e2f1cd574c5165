"""Schedules: listing, creating, editing, pausing, triggering, backfilling and deleting them."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.cron import ScheduleOptions
from giveway.common.errors import InvalidInput, Refused
from giveway.common.wording import compact, counted, time_span
from giveway.operations.views import flows, schedules, ticks
from giveway.operations.views.shapes import MAX_PAGE, PAGE, View, iso_time
from giveway.operations.views.ticks import BackfillPlan
from giveway.web import forms
from giveway.web.refusals import FieldError, Unconfirmed
from giveway.web.rendering import query
from giveway.web.requests import Form, PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_TICKS = 60


@router.get("/schedules")
def list_schedules(visit: Visiting) -> Response:
    project, flow, wanted = visit.project(), visit.asked("flow"), visit.asked("q")
    now = visit.context.client.now()
    with visit.context.client.reading() as sql:
        found = schedules.every(sql, project, flow, visit.asked("cursor"), PAGE, wanted or "")
        listed = [ticks.with_last_run(sql, it, now) for it in found["items"]]
        flow_names = flows.known_names(sql, project)[0][:MAX_PAGE]
    filters = {"project": project, "flow": flow, "wanted": wanted}
    return visit.page(
        "schedules.html", schedules={**found, "items": listed}, flow_names=flow_names, **filters
    )


@router.get("/schedules/new")
def new_schedule(visit: Visiting) -> Response:
    """Offer the flows, and for the chosen one the form."""
    flow_id, flow, fields = forms.integer("flow", visit.asked("flow")), None, None
    if flow_id is not None:
        project, name = visit.context.read(flows.names_of, flow_id)
        flow, code = {"id": flow_id, "name": name}, visit.context.loaded_flow(project, name)
        fields = forms.parameter_fields(code) if code else None
    known = visit.context.read(flows.every)["items"]
    return visit.page("new_schedule.html", flows=known, flow=flow, fields=fields)


# A name may hold anything, even `..`, so it is never part of a path.
@router.get("/schedule")
def show_schedule(visit: Visiting) -> Response:
    project, now = visit.project() or "default", visit.context.client.now()
    with visit.context.client.reading() as sql:
        schedule = schedules.get(sql, project, visit.asked("name") or "")
        shown = ticks.with_latest(sql, schedule, now, _TICKS)
        flow_id = flows.find(sql, project, schedule["flow"]).id
        overdue = ticks.overdue_successes(sql, project, schedule["flow"])
    return visit.page(
        "schedule.html",
        schedule=shown | {"flow_id": flow_id},
        texts=_texts(schedule),
        has_code=visit.context.loaded_flow(project, schedule["flow"]) is not None,
        overdue=[it for it in overdue if it.schedule == schedule["name"]],
    )


@router.post("/schedules")
def create_schedule(visit: Visiting) -> Response:
    context, form, name = visit.context, visit.form, visit.form.get("name", "").strip()
    project, flow = context.read(flows.names_of, forms.integer("flow", form.get("flow")) or 0)
    if context.read(schedules.exists, project, name):
        raise FieldError("name", f"There is a schedule named {name!r} already.")
    code = context.loaded_flow(project, flow)
    if code is None and forms.typed_texts(form):
        raise Refused(f"The code of {flow} is not loaded just now, so nothing was created.")
    if code is None or "params" in form:
        params = forms.json_object("Parameters", form.get("params"))
    else:
        params = forms.parameters(code, form, {})
    operations.schedules.save(context, project, name, flow, _options(form), params)
    return _report(visit, f"Created {name}.", project, name, go=True)


@router.post("/schedules/edit")
def edit_schedule(visit: Visiting) -> Response:
    schedule = _schedule(visit)
    names, present = (schedule["project"], schedule["name"]), _texts(schedule)
    if not (changes := visit.changes(present)):
        return visit.done("Nothing was changed.", _path(*names))
    options = _options(present | changes)
    if "params" in changes:
        params = forms.json_object("Parameters", changes["params"])
        operations.schedules.save(visit.context, *names, schedule["flow"], options, params)
    else:
        operations.schedules.set_options(visit.context, *names, options)
    return _report(visit, f"Saved {names[1]}.", *names)


@router.post("/schedules/pause")
def pause_schedule(visit: Visiting) -> Response:
    project, name = _names(visit)
    operations.schedules.set_paused(visit.context, project, name, True)
    return visit.done(f"Paused {name}. Its queued and going runs go on.", _path(project, name))


@router.post("/schedules/resume")
def resume_schedule(visit: Visiting) -> Response:
    project, name = _names(visit)
    operations.schedules.set_paused(visit.context, project, name, False)
    return _report(visit, f"Resumed {name}.", project, name)


@router.post("/schedules/trigger")
def trigger_schedule(visit: Visiting) -> Response:
    project, name = _names(visit)
    run_id = operations.schedules.trigger(visit.context, project, name)
    return visit.done(f"Queued run {run_id} for {name}.", f"/runs/{run_id}")


@router.post("/schedules/backfill")
def backfill_schedule(visit: Visiting) -> Response:
    """Say how many runs it would queue, and queue them once the person has agreed."""
    schedule, form = _schedule(visit), visit.form
    names = schedule["project"], schedule["name"]
    typed = [" ".join(form.get(name, "").split()) for name in ("start", "end")]
    # Times such as `2h` move while the person reads, so the agreement holds the ticks' own.
    agreed = form.get("confirmed", "").split("\t")
    start, end = agreed[3:] if len(agreed) == 5 and agreed[:2] == typed else typed
    plan = visit.context.read(ticks.backfill_plan, schedule, start, end, visit.context.client.now())
    if not plan.new:
        cause = (
            "Every tick in that period has a run"
            if plan.skipped
            else "That period has no past tick"
        )
        raise InvalidInput(f"{cause}, so nothing was queued.")
    proof = [*typed, str(len(plan.new)), iso_time(plan.new[0]), iso_time(plan.new[-1] + 1)]
    if agreed != proof:
        verb = f"Queue {counted(len(plan.new), 'run')}"
        raise Unconfirmed(_backfill_question(schedule, plan), verb, "\t".join(proof))
    done = operations.schedules.backfill(visit.context, *names, start, end)
    return visit.done(
        f"Queued {counted(len(done['queued']), 'run')} of {done['flow']}.", _path(*names)
    )


@router.post("/schedules/delete")
def delete_schedule(visit: Visiting) -> Response:
    project, name = _names(visit)
    operations.schedules.delete(visit.context, project, name)
    return visit.done(f"Deleted {name}. Its runs stay.", "/schedules", go=True)


def _names(visit: Visit) -> tuple[str, str]:
    project = operations.lookup.project(visit.context, visit.form.get("project", ""))
    return project, visit.form.get("name", "")


def _schedule(visit: Visit) -> View:
    return visit.context.read(schedules.get, *_names(visit))


def _path(project: str, name: str) -> str:
    return "/schedule" + query(name=name, project=project)


def _texts(schedule: View) -> Form:
    """Return what the edit form's fields hold."""
    every = schedule["expect_every"]
    return {name: schedule[name] for name in ("cron", "tz", "catch_up")} | {
        "expect_every": "" if every is None else time_span(every),
        "params": compact(schedule["params"]),
    }


def _options(form: Form) -> ScheduleOptions:
    optional = (form.get(name, "").strip() or None for name in ("tz", "catch_up", "expect_every"))
    return ScheduleOptions(form.get("cron", ""), *optional)


def _report(visit: Visit, said: str, project: str, name: str, *, go: bool = False) -> Response:
    """Say what was done, and when the schedule fires next."""
    schedule = visit.context.read(schedules.get, project, name)
    if schedule["next_tick"]:
        at = datetime.fromisoformat(schedule["next_tick"]).timestamp()
        said += f" Its next tick is at {_local(at, schedule)} ({schedule['tz']})."
    elif schedule["paused"] or schedule["flow_paused"]:
        said += f" It has no ticks while {'it' if schedule['paused'] else 'its flow'} is paused."
    elif (project, schedule["flow"]) in visit.context.read(flows.retired_names):
        said += " It has no ticks while its flow is retired."
    return visit.done(said, _path(project, name), go=go)


def _backfill_question(schedule: View, plan: BackfillPlan) -> str:
    first, last = (_local(plan.new[n], schedule) for n in (0, -1))
    which = f"the tick at {first}" if first == last else f"ticks from {first} to {last}"
    skipped = f" It leaves out {counted(plan.skipped, 'tick')} with a run." if plan.skipped else ""
    runs = counted(len(plan.new), "run")
    return f"Queue {runs} of {schedule['flow']}, for {which} ({schedule['tz']})?{skipped}"


def _local(at: float, schedule: View) -> str:
    moment = datetime.fromtimestamp(at, ZoneInfo(schedule["tz"]))
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00")

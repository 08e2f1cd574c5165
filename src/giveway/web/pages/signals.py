"""Signals: the runs that wait for one, those that no run has taken, and sending one."""

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.errors import Refused
from giveway.common.forms import json_or_text
from giveway.operations.views import runs, signals
from giveway.operations.views.signals import SentSignal
from giveway.web import forms
from giveway.web.pages import projects
from giveway.web.refusals import FieldError
from giveway.web.rendering import query
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_ROWS = 25


@router.get("/signals")
def list_signals(visit: Visiting) -> Response:
    project, name, now = projects.shown(visit), visit.asked("name"), visit.context.client.now()
    with visit.context.client.reading() as sql:
        waiters = signals.waiters(sql, project, name, visit.asked("waiting"), _ROWS)
        stored = signals.latest(sql, now, project, name, visit.asked("untaken"), _ROWS)
    values = {"waiters": waiters, "stored": stored, "searched": signals.SEARCHED}
    return visit.page("signals.html", project=project, name=name, **values)


@router.post("/signals")
def send_signal(visit: Visiting) -> Response:
    form, project = visit.form, _project(visit)
    name, key = form.get("name", "").strip(), form.get("idempotency_key", "").strip() or None
    return _send(visit, project, name, _untyped(form.get("value", "")), key)


@router.post("/runs/{run_id}/signal")
def signal_run(visit: Visiting, run_id: int) -> Response:
    """Send the signal that a run waits for. A value that it would refuse is not stored."""
    form, name = visit.form, visit.form.get("signal", "")
    with visit.context.client.reading() as sql:
        project, its_waits = runs.row_of(sql, run_id).project, signals.awaited_by(sql, run_id)
        first = signals.first_waiter(sql, project, name)
    wait = next(
        (it for it in its_waits if (it["name"], it["signal"]) == (form.get("wait"), name)), None
    )
    if wait is None:
        raise Refused(f"Run {run_id} no longer waits for {name!r}, so nothing was sent.")
    schema = wait["schema"]
    value = forms.answer(schema, form) if schema else _untyped(form.get("value.", ""))
    if problem := operations.signals.misfit(schema, value):
        field = f"value.{problem.partition(': ')[0]}"
        raise FieldError(field if field in form else "value.", f"Nothing was sent: {problem}.")
    if first != run_id:
        question = f"Run {first} has waited longer for {name!r}, and takes it if it fits. Send it?"
        visit.confirm(question, "Send")
    return _send(visit, project, name, value, None)


@router.post("/signals/{signal_id}/delete")
def delete_signal(visit: Visiting, signal_id: int) -> Response:
    project = _project(visit)
    operations.signals.delete(visit.context, project, signal_id)
    return visit.done(f"Deleted signal {signal_id}.", "/signals" + query(project=project))


def _project(visit: Visit) -> str:
    return operations.lookup.project(visit.context, visit.form.get("project", ""))


def _untyped(text: str) -> object:
    return json_or_text(text) if text else None


def _send(visit: Visit, project: str, name: str, value: object, key: str | None) -> Response:
    sent = operations.signals.send(visit.context, project, name, value, key, allow_wrong_type=True)
    path = f"/runs/{sent['run_id']}" if sent["run_id"] else "/signals" + query(project=project)
    note = " If that key had been used before, this is the earlier signal." if key else ""
    return visit.done(_what_became_of(sent, name) + note, path)


def _what_became_of(sent: SentSignal, name: str) -> str:
    signal = f"signal {sent['id']} ({name})"
    if sent["run_id"]:
        return f"Run {sent['run_id']} has taken {signal}."
    if sent["problem"]:
        return f"The waiting run has refused {signal}, which stays stored: {sent['problem']}."
    return f"Stored {signal}. No run waits for it yet."

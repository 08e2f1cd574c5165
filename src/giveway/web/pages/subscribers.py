"""Subscribers, and the events that they have failed on."""

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.errors import NotFound
from giveway.common.wording import counted
from giveway.operations.views import subscribers
from giveway.operations.views.shapes import PAGE
from giveway.web import forms
from giveway.web.rendering import query
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_FAILED_OF_EACH = 3


@router.get("/subscribers")
def list_subscribers(visit: Visiting) -> Response:
    """Show the subscribers, or with a `name` that one at length."""
    project, only, cursor = visit.project(), visit.asked("name"), visit.asked("cursor")
    live = [worker["id"] for worker in operations.workers.every(visit.context)]
    limit = PAGE if only else _FAILED_OF_EACH
    found = visit.context.read(subscribers.summaries, project, only, live, cursor, limit)
    if only and not found:
        raise NotFound(f"There is no subscriber {only!r}.")
    found.sort(key=lambda subscriber: not subscriber["failed_count"])
    return visit.page("subscribers.html", subscribers=found, project=project, only=only)


@router.post("/subscribers/redeliver")
def redeliver_events(visit: Visiting) -> Response:
    project, name = _names(visit)
    event = forms.integer("event", visit.form.get("event"))
    count = operations.subscribers.redeliver(visit.context, project, name, event)
    return visit.done(f"{counted(count, 'event')} will be delivered again.", _path(project, name))


@router.post("/subscribers/discard")
def discard_events(visit: Visiting) -> Response:
    project, name = _names(visit)
    if (event := forms.integer("event", visit.form.get("event"))) is None:
        for it in visit.context.read(subscribers.summaries, project, name, (), None, 1):
            # An event that fails meanwhile changes the count, and so is asked about too.
            events = counted(it["failed_count"], "failed event")
            visit.confirm(f"Discard {events} of {it['name']}? It will not get them.", "Discard")
    count = operations.subscribers.discard(visit.context, project, name, event)
    return visit.done(f"Discarded {counted(count, 'failed event')}.", _path(project, name))


@router.post("/subscribers/drop")
def drop_subscriber(visit: Visiting) -> Response:
    dropped = operations.subscribers.drop(visit.context, *_names(visit))
    return visit.done(f"Dropped subscriber {dropped}.", "/subscribers", go=True)


def _names(visit: Visit) -> tuple[str, str]:
    project = operations.lookup.project(visit.context, visit.form.get("project", ""))
    return project, visit.form.get("name", "")


def _path(project: str, name: str) -> str:
    return "/subscribers" + query(name=name, project=project)

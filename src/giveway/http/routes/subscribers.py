"""Subscribers, and the events that they failed on."""

from giveway.http import bodies, replies
from giveway.http.access import UserContext, api_router
from giveway.http.bodies import ProjectName
from giveway.http.replies import Json, Page
from giveway.operations import lookup, subscribers
from giveway.operations.views.subscribers import Subscriber

router = api_router("Subscribers")

_SUBSCRIBER = "/projects/{project}/subscribers/{name:path}"


@router.get("/projects/{project}/subscribers", response_model=Page[Subscriber])
def list_subscribers(context: UserContext, project: ProjectName) -> Json:
    return Json(subscribers.every(context, project))


@router.post(f"{_SUBSCRIBER}/redeliver", response_model=replies.Redelivered)
def redeliver_events(
    context: UserContext, project: ProjectName, name: str, body: bodies.Redeliver | None = None
) -> Json:
    """Has the subscriber's failed events delivered again."""
    where = lookup.project(context, project)
    return Json({"events": subscribers.redeliver(context, where, name, body and body.event)})


@router.post(f"{_SUBSCRIBER}/discard", response_model=replies.Redelivered)
def discard_events(
    context: UserContext, project: ProjectName, name: str, body: bodies.Redeliver | None = None
) -> Json:
    """Gives up on the subscriber's failed events."""
    where = lookup.project(context, project)
    return Json({"events": subscribers.discard(context, where, name, body and body.event)})


@router.delete(_SUBSCRIBER, response_model=replies.Dropped)
def drop_subscriber(context: UserContext, project: ProjectName, name: str) -> Json:
    """Forgets a subscriber that no live worker declares, so that its events can be pruned."""
    return Json({"dropped": subscribers.drop(context, lookup.project(context, project), name)})

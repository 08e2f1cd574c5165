"""Subscribers, and the events that they failed on."""

from giveway.http import bodies, replies
from giveway.http.access import Serving, api_router
from giveway.http.bodies import ProjectName
from giveway.http.replies import Json, Page
from giveway.operations import subscribers
from giveway.operations.views import projects

router = api_router("Subscribers")

_SUBSCRIBER = "/projects/{project}/subscribers/{name:path}"


@router.get("/projects/{project}/subscribers", response_model=Page[replies.Subscriber])
def list_subscribers(service: Serving, project: ProjectName) -> Json:
    return Json(subscribers.every(service.client, project))


@router.post(f"{_SUBSCRIBER}/redeliver", response_model=replies.Redelivered)
def redeliver_events(
    service: Serving, project: ProjectName, name: str, body: bodies.Redeliver | None = None
) -> Json:
    """Has the subscriber's failed events delivered again."""
    where = service.read(projects.find, project).name
    command = subscribers.redeliver_command(where, name, body.event if body else None)
    return Json({"events": service.client.send(command)})


@router.delete(_SUBSCRIBER, response_model=replies.Dropped)
def drop_subscriber(service: Serving, project: ProjectName, name: str) -> Json:
    """Forgets a subscriber that no live worker declares, so that its events can be pruned."""
    command = subscribers.drop_command(service.read(projects.find, project).name, name)
    return Json({"dropped": service.client.send(command)})

"""Projects and their queues."""

from typing import Annotated

from fastapi import Query

from giveway.http import bodies, replies
from giveway.http.access import Serving, api_router
from giveway.http.bodies import Cursor, Limit, ProjectName
from giveway.http.replies import Json, Page
from giveway.operations.views import projects, queues
from giveway.operations.views.shapes import MAX_PAGE, PAGE

router = api_router("Projects and queues")

RunsShown = Annotated[int, Query(ge=0, le=MAX_PAGE, description="Runs in each of a queue's lists.")]


@router.get("/projects", response_model=Page[replies.Project])
def list_projects(service: Serving) -> Json:
    return Json(service.read(projects.every))


@router.post("/projects", response_model=replies.Project, status_code=201)
def create_project(service: Serving, body: bodies.NewProject) -> Json:
    return Json(service.create_project(body.name, body.slots, body.default_flow), 201)


@router.get("/projects/{project}", response_model=replies.Project)
def get_project(service: Serving, project: ProjectName) -> Json:
    return Json(service.read(projects.get, project))


@router.patch("/projects/{project}", response_model=replies.Project)
def change_project(service: Serving, project: ProjectName, body: bodies.ProjectChanges) -> Json:
    return Json(service.change_project(project, body.given()))


@router.get("/queues", response_model=Page[replies.Queue])
def list_all_queues(
    service: Serving, cursor: Cursor = None, limit: Limit = PAGE, runs: RunsShown = PAGE
) -> Json:
    return Json(service.read(queues.every, None, cursor, limit, runs))


@router.get("/projects/{project}/queues", response_model=Page[replies.Queue])
def list_queues(
    service: Serving,
    project: ProjectName,
    cursor: Cursor = None,
    limit: Limit = PAGE,
    runs: RunsShown = PAGE,
) -> Json:
    return Json(service.read(queues.every, project, cursor, limit, runs))


@router.get("/projects/{project}/queues/{name:path}", response_model=replies.Queue)
def get_queue(service: Serving, project: ProjectName, name: str, runs: RunsShown = PAGE) -> Json:
    return Json(service.read(queues.get, project, name, runs))


@router.put("/projects/{project}/queues/{name:path}", response_model=replies.Queue)
def set_slots(service: Serving, project: ProjectName, name: str, body: bodies.Slots) -> Json:
    """Makes the queue if it is new. Lowering the slots stops nobody."""
    return Json(service.set_slots(project, name, body.slots))

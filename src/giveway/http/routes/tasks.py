"""Tasks and their relations."""

from giveway.http import bodies, replies
from giveway.http.access import Caller, Serving, api_router
from giveway.http.bodies import Cursor, IdFilter, Limit, ProjectName
from giveway.http.replies import Json, Page
from giveway.operations.views import tasks
from giveway.operations.views.shapes import PAGE

router = api_router("Tasks")


@router.get("/projects/{project}/tasks", response_model=Page[replies.Task])
def list_tasks(
    service: Serving,
    project: ProjectName,
    parent: IdFilter = None,
    done: bool | None = None,
    cursor: Cursor = None,
    limit: Limit = PAGE,
) -> Json:
    """The oldest first."""
    view = service.read(tasks.every, project, parent=parent, done=done, cursor=cursor, limit=limit)
    return Json(view)


@router.post("/projects/{project}/tasks", response_model=replies.Task, status_code=201)
def create_task(service: Serving, project: ProjectName, body: bodies.NewTask) -> Json:
    """The task and its relations are made in one step."""
    return Json(service.create_task(project, body.given()), 201)


@router.get("/tasks/{task_id}", response_model=replies.Task)
def get_task(service: Serving, task_id: int) -> Json:
    return Json(service.read(tasks.get, task_id))


@router.patch("/tasks/{task_id}", response_model=replies.Task)
def change_task(who: Caller, service: Serving, task_id: int, body: bodies.TaskChanges) -> Json:
    return Json(service.change_task(who, task_id, body.given()))


@router.post("/tasks/{task_id}/dispatch", response_model=replies.Run)
def dispatch_task(who: Caller, service: Serving, task_id: int) -> Json:
    """Queues a run of the task, or answers the live one that it has."""
    return Json(service.dispatch(who, task_id))


@router.post("/relations", response_model=replies.Task, status_code=201)
def add_relation(service: Serving, body: bodies.TaskRelation) -> Json:
    """Answers `task`. A relation that would close a loop is refused with 409."""
    return Json(service.relate(body.task, body.kind, body.other), 201)


@router.delete("/relations", response_model=replies.Task)
def remove_relation(service: Serving, body: bodies.TaskRelation) -> Json:
    return Json(service.relate(body.task, body.kind, body.other, remove=True))

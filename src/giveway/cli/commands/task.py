"""`giveway task`: the board."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any

import typer

from giveway.cli import layouts, output, phrases
from giveway.cli.options import (
    Cursor,
    Db,
    Flows,
    Id,
    Ids,
    Json,
    Limit,
    Params,
    Project,
    assignments,
    id_of,
    id_option,
    json_or_text,
    name_option,
)
from giveway.cli.place import Place, asker
from giveway.common.errors import InvalidInput

commands = typer.Typer()
board = typer.Typer(help="Add, relate, dispatch and finish tasks.", no_args_is_help=True)
commands.add_typer(board, name="task")

Queue = Annotated[str | None, name_option("The queue for the task's runs.")]
Branch = Annotated[str | None, name_option("The queue for the runs of the plan's steps.")]

# Each as the scheduler's kind, and whether the two tasks change places.
_RELATIONS = {
    "blocks": ("blocks", False),
    "blocked-by": ("blocks", True),
    "follows": ("follows", False),
    "followed-by": ("follows", True),
}


@board.command()
def add(
    title: Annotated[str, typer.Argument(metavar="TITLE")],
    params: Params = None,
    flow: Annotated[str | None, name_option("What does it. Default: the project's flow.")] = None,
    blocks: Annotated[list[int] | None, id_option("A task that waits on it. Repeatable.")] = None,
    blocked_by: Annotated[list[int] | None, id_option("A task to do first. Repeatable.")] = None,
    follows: Annotated[
        list[int] | None, id_option("A task that it waits on but never starts. Repeatable.")
    ] = None,
    parent: Annotated[int | None, id_option("The plan that it is a step of.")] = None,
    branch: Branch = None,
    queue: Queue = None,
    project: Project = None,
    as_json: Json = False,
    flows: Flows = None,
    db: Db = None,
) -> None:
    """Add a task with its relations, all or nothing, and print its id."""
    from giveway.common import checks
    from giveway.common.commands import CreateTasks, NewTask
    from giveway.operations.views import tasks

    texts = assignments(params)
    new = NewTask(checks.text("The title", title), flow, "{}", queue, parent, branch)
    new.blocks, new.blocked_by, new.follows = blocks or [], blocked_by or [], follows or []
    related = [*filter(None, [parent]), *new.blocks, *new.blocked_by, *new.follows]
    place = Place(flows, db, create=not related)
    project = _project(place, project, flow, related)
    if flow or texts:
        parameters = _parameters(place, project)(flow)
        new.params = (
            parameters.from_text(texts)
            if parameters
            else _unchecked({name: json_or_text(text) for name, text in texts.items()})
        )
    view = place.read(tasks.get, place.send(CreateTasks(project, [new]))[0])
    output.present(view, as_json, str(view["id"]))


@board.command("import")
def import_graph(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="JSON; - is stdin.")],
    flow: Annotated[str | None, name_option("The flow of tasks that name none.")] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]FIELD", help="Pass a field as a parameter. Repeatable."),
    ] = None,
    plan: Annotated[
        str | None, typer.Option(metavar="TITLE", help="Put all under a new plan task.")
    ] = None,
    plan_flow: Annotated[str | None, name_option("The flow of tasks that have steps.")] = None,
    queue: Annotated[str | None, name_option("The queue of tasks that name none.")] = None,
    project: Project = None,
    as_json: Json = False,
    flows: Flows = None,
    db: Db = None,
) -> None:
    """Add a whole graph from a JSON file, all or nothing.

    The file holds {"tasks": [{"id": "a"}, {"id": "b", "after": ["a"]}]}.
    """
    from giveway.common.commands import CreateTasks
    from giveway.operations import task_files
    from giveway.operations.views import tasks
    from giveway.store.tasks import by_ids

    place = Place(flows, db, create=True)
    project = _project(place, project, flow or plan_flow, [])
    parameters_of = _parameters(place, project)

    def store(its_flow: str | None, values: dict[str, Any]) -> str:
        parameters = parameters_of(its_flow) if its_flow or values else None
        return str(parameters.from_json(values)) if parameters else _unchecked(values)

    passed = assignments([word if "=" in word else f"{word}={word}" for word in param or ()])
    try:
        graph = task_files.read(
            file, task_files.Defaults(flow, plan_flow, queue, plan, passed), store
        )
    except InvalidInput as error:
        raise InvalidInput(f"{file.name}: {error}") from None
    ids = place.send(CreateTasks(project, graph.tasks))
    if graph.ignored:
        output.remark(f"Fields left out: {phrases.some(graph.ignored)}. --param passes one on.")
    if as_json:
        with place.client.reading() as sql:
            items = tasks.present(sql, sorted(by_ids(sql, ids).values()))
        named = {name: ids[index] for name, index in graph.places.items()}
        output.write_json({"items": items, "next": None, "ids": named})
        return
    span = f"{ids[0]} to {ids[-1]}" if len(ids) > 1 else ids[0]
    output.write(f"Added {phrases.counted(len(ids), 'task')}: {span}.")
    if plan is not None:
        output.write(f"The plan is task {ids[0]}. `giveway task dispatch {ids[0]}` starts it.")


@board.command("list")
def list_tasks(
    done: Annotated[
        bool | None, typer.Option("--done/--open", help="Only those. Default: both.")
    ] = None,
    parent: Annotated[int | None, id_option("Only this plan's steps.")] = None,
    project: Project = None,
    limit: Limit = 50,
    cursor: Cursor = None,
    as_json: Json = False,
    flows: Flows = None,
    db: Db = None,
) -> None:
    """List tasks, the oldest first."""
    from giveway.operations.views import tasks

    place = Place(flows, db)
    page = place.read(tasks.every, project, parent=parent, done=done, cursor=cursor, limit=limit)
    output.present_page(page, as_json, layouts.tasks, "There are no such tasks.")


@board.command()
def show(task_id: Id, as_json: Json = False, flows: Flows = None, db: Db = None) -> None:
    """Show one task, its relations and its steps."""
    from giveway.operations.views import tasks

    with Place(flows, db).client.reading() as sql:
        view, steps = tasks.get(sql, task_id), tasks.every(sql, parent=task_id)
    output.present(view, as_json, lambda view: layouts.task(view, steps))


@board.command()
def relate(
    task_id: Id,
    relation: Annotated[str, typer.Argument(metavar="|".join(_RELATIONS))],
    other_id: Annotated[int, typer.Argument(parser=id_of, metavar="OTHER")],
    remove: Annotated[bool, typer.Option("--remove", help="Take the relation away.")] = False,
    as_json: Json = False,
    flows: Flows = None,
    db: Db = None,
) -> None:
    """Make one task wait on another: `relate 4 blocks 7`."""
    from giveway.common.commands import Relate
    from giveway.common.status import Relation
    from giveway.operations.views import tasks

    relation = relation.casefold().replace("_", "-")
    if relation not in _RELATIONS:
        raise InvalidInput(f"A relation is one of {', '.join(_RELATIONS)}, not {relation[:40]!r}.")
    kind, is_reversed = _RELATIONS[relation]
    first, second = (other_id, task_id) if is_reversed else (task_id, other_id)
    place = Place(flows, db)
    place.send(Relate(first, Relation(kind), second, remove))
    words = f"Task {first} {f'does not {kind[:-1]}' if remove else kind} task {second}."
    output.present(place.read(tasks.get, task_id), as_json, words)


@board.command()
def dispatch(task_ids: Ids, as_json: Json = False, flows: Flows = None, db: Db = None) -> None:
    """Queue a run of each task, unless it has a live one."""
    from giveway.common.commands import DispatchTask
    from giveway.operations.views import runs

    place = Place(flows, db)
    place.each(
        task_ids,
        lambda task_id: place.read(runs.get, place.send(DispatchTask(task_id, asker()))),
        as_json,
        lambda run: f"{phrases.run_is(run)} in queue {run['queue']}, for task {run['task_id']}.",
        needs_worker=True,
    )


@board.command("done")
def finish(task_ids: Ids, as_json: Json = False, flows: Flows = None, db: Db = None) -> None:
    """Mark tasks done, which frees what waits on them."""
    _mark(Place(flows, db), task_ids, as_json, done=True)


@board.command()
def reopen(task_ids: Ids, as_json: Json = False, flows: Flows = None, db: Db = None) -> None:
    """Mark tasks not done."""
    _mark(Place(flows, db), task_ids, as_json, done=False)


def _mark(place: Place, task_ids: list[int], as_json: bool, *, done: bool) -> None:
    from giveway.common.commands import UpdateTask
    from giveway.operations.views import tasks

    def one(task_id: int) -> Any:
        place.send(UpdateTask(task_id, {"done": done}, asker()))
        return place.read(tasks.get, task_id)

    state = "done" if done else "open"
    place.each(task_ids, one, as_json, lambda task: f"Task {task['id']} is {state}.")


def _project(place: Place, given: str | None, flow: str | None, related: Iterable[int]) -> str:
    """A script that finds more work need not know the project of the task that it is doing."""
    from giveway.operations.views import tasks

    if given is None:
        given = next((place.read(tasks.row_of, task_id).project for task_id in related), None)
    if flow is not None:
        return place.project_of_flow(flow, given)
    place.declare_if_loaded()
    return place.project(given) or place.usual_project()


def _parameters(place: Place, project: str) -> Callable[[str | None], Any]:
    """Answers a flow's `Parameters`, or None where only a worker has its code."""
    from giveway.operations.views import projects

    @cache
    def of(flow: str | None) -> Any:
        name = flow or place.read(projects.find, project).default_flow
        if name is None:
            return None
        place.project_of_flow(name, project)
        apps = [app for app in place.loaded.apps if app.project == project and name in app.flows]
        return apps[0].flows[name].parameters if apps else None

    return of


def _unchecked(values: dict[str, Any]) -> str:
    return str(_any_parameters().dump(values)) if values else "{}"


@cache
def _any_parameters() -> Any:
    from giveway.common.values import Codec

    return Codec(dict[str, Any], "The parameters of the task")

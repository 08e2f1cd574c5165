"""Looking at tasks, relating them and getting them done."""

from typing import Annotated, Any

import typer

from giveway import operations
from giveway.cli import layouts, phrases, task_layouts
from giveway.cli.context import CommandContext, command
from giveway.cli.options import (
    Cursor,
    Id,
    Ids,
    Limit,
    Project,
    id_of,
    id_option,
)
from giveway.common.errors import NotFound
from giveway.operations import views

commands = typer.Typer()

_RELATIONS = "blocks|blocked-by|follows|followed-by"


@command(commands, "list")
def list_tasks(
    context: CommandContext,
    done: Annotated[
        bool | None, typer.Option("--done/--open", help="Only those. Default: both.")
    ] = None,
    cancelled: Annotated[bool, typer.Option("--cancelled", help="Only those.")] = False,
    ready: Annotated[
        bool, typer.Option("--ready", help="Only open ones that wait on nothing and have no run.")
    ] = False,
    parent: Annotated[int | None, id_option("Only this plan's steps.")] = None,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="Only with this key.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="Only with it. Repeatable.")
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only with this text, comments included.")
    ] = None,
    project: Project = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """List tasks, the oldest first. Ready ones go by their priority before that."""
    filters: Any = {"parent": parent, "key": key, "label": label, "search": search}
    filters |= {"done": done, "cancelled": cancelled or None, "ready": ready or None}
    page = context.read(views.tasks.every, project, cursor=cursor, limit=limit, **filters)
    context.present_page(page, layouts.tasks, "There are no such tasks.")


@command(commands)
def show(context: CommandContext, task_id: Id) -> None:
    """Show one task, its relations, its steps and its latest comments."""
    with context.client.reading() as sql:
        view, steps = views.tasks.get(sql, task_id), views.tasks.every(sql, parent=task_id)
        titles = views.tasks.related_titles(sql, view, phrases.NAMED)
    context.present(view, lambda it: layouts.task(it, steps, titles) + task_layouts.content(it))


@command(commands)
def comments(
    context: CommandContext, task_id: Id, limit: Limit = 200, cursor: Cursor = None
) -> None:
    """List a task's comments, the oldest first."""
    page = context.read(views.tasks.comments, task_id, cursor, limit)
    context.present_page(page, task_layouts.comments, "There are no comments.")


@command(commands)
def relate(
    context: CommandContext,
    task_id: Id,
    relation: Annotated[str, typer.Argument(metavar=_RELATIONS)],
    other_id: Annotated[int, typer.Argument(parser=id_of, metavar="OTHER")],
    remove: Annotated[bool, typer.Option("--remove", help="Take the relation away.")] = False,
) -> None:
    """Make one task wait on another: `relate 4 blocks 7`."""
    sent = operations.tasks.relate(context, task_id, relation, other_id, remove)
    verb = f"does not {sent.kind[:-1]}" if remove else sent.kind
    words = f"Task {sent.task_id} {verb} task {sent.other_id}."
    context.present(context.read(views.tasks.get, task_id), words)


@command(commands)
def dispatch(context: CommandContext, task_ids: Ids) -> None:
    """Queue a run of each task, unless it has a live one."""
    context.for_each(
        task_ids,
        lambda task_id: context.read(views.runs.get, operations.tasks.dispatch(context, task_id)),
        lambda run: f"{phrases.run_is(run)} in queue {run['queue']}, for task {run['task_id']}.",
        needs_worker=True,
    )


@command(commands)
def run(context: CommandContext, task_id: Id) -> None:
    """Dispatch a task, and show its run until it ends, as `giveway run` does."""
    from giveway.cli.live.following import run_and_print

    project = operations.lookup.project_of_tasks(context, [task_id])
    context.mention_broken_files()
    if all(app.project != project for app in context.loaded.apps):
        raise NotFound(
            f"No flows of project {project!r} were found. Name their place with --flows, or "
            f"leave the task to a worker with `giveway task dispatch {task_id}`."
        )
    context.create()
    run_and_print(context, lambda: operations.tasks.dispatch(context, task_id))


@command(commands, "done")
def finish(context: CommandContext, task_ids: Ids) -> None:
    """Mark tasks done, which frees what waits on them."""
    _mark(context, task_ids, done=True)


@command(commands)
def cancel(context: CommandContext, task_ids: Ids) -> None:
    """Cancel tasks and stop their runs. Plans skip them, and what they block goes on waiting."""

    def cancelled(task_id: int) -> Any:
        operations.tasks.cancel(context, task_id)
        return context.read(views.tasks.get, task_id)

    context.for_each(task_ids, cancelled, lambda task: f"Task {task['id']} is cancelled.")


@command(commands)
def reopen(context: CommandContext, task_ids: Ids) -> None:
    """Open tasks again that are done or cancelled."""
    _mark(context, task_ids, done=False)


def _mark(context: CommandContext, task_ids: list[int], *, done: bool) -> None:
    def mark(task_id: int) -> Any:
        operations.tasks.change(context, task_id, {"done": done})
        return context.read(views.tasks.get, task_id)

    state = "done" if done else "open"
    context.for_each(task_ids, mark, lambda task: f"Task {task['id']} is {state}.")

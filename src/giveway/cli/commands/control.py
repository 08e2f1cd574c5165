"""Commands that steer runs, flows and queues."""

from functools import partial
from typing import Annotated, Any

import typer

from giveway import operations
from giveway.cli import bulk, output, phrases
from giveway.cli.context import CommandContext, command
from giveway.cli.filters import Filters, with_filters
from giveway.cli.options import FlowName, Id, Project, id_of, id_option, name_of, name_option
from giveway.common.errors import GivewayError, InvalidInput, unknown
from giveway.common.forms import Form, json_or_text
from giveway.common.wording import compact, counted
from giveway.operations import views

commands = typer.Typer()


DryRun = Annotated[bool, typer.Option("--dry-run", help="With filters: only say which runs.")]


@command(commands)
@with_filters
def stop(
    context: CommandContext,
    filters: Filters,
    name: Annotated[str | None, typer.Argument(parser=name_of, metavar="FLOW")] = None,
    run: Annotated[int | None, id_option("Stop this run and its attached children.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Skip the cleanup, or end it.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Stop a flow's going and queued runs, one run, or the runs that fit filters."""
    is_bulk = dry_run or bool(filters.keys() - {"project"})
    if run is not None and name is None and not is_bulk:
        was_live = operations.runs.stop(context, run, force)
        view = context.read(views.runs.get, run)
        context.present(view, phrases.run_is(view) + ("." if was_live else " already."))
    elif run is not None or not (name or is_bulk) or (name and "flow" in filters):
        raise InvalidInput(
            "Name either a flow, a run or filters: `stop FLOW`, `stop --run ID`, or such as "
            "`stop --label shop=acme`. --dry-run needs a flow or filters."
        )
    elif name and not is_bulk:
        names = _flow_to_stop(context, filters, name)
        going, queued = operations.flows.stop(context, *names, force)
        words = f"Stopped flow {name}: {len(going):,} going, {len(queued):,} queued."
        context.present(context.read(views.flows.get, *names), words)
    else:
        if name:
            filters["project"], filters["flow"] = _flow_to_stop(context, filters, name)
        change = partial(operations.bulk.stop, context, filters, force, dry_run=dry_run)
        bulk.change_runs(context, "stop", change)


@command(commands)
@with_filters
def retry(
    context: CommandContext,
    filters: Filters,
    run_ids: Annotated[list[int] | None, typer.Argument(parser=id_of, metavar="ID")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Keep no step and no child.")] = False,
    from_step: Annotated[str | None, name_option("Run this step and later ones again.")] = None,
    latest: Annotated[
        bool,
        typer.Option("--latest", help="Move it, live or ended, to its flow's present version."),
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Queue ended runs again, keeping what is done.

    Give ids, or filters. Those take the topmost failed runs that fit, which retry their children.
    """
    if bool(run_ids) == bool(filters or dry_run):
        raise InvalidInput(
            "Give either ids or filters: `retry ID...`, or such as `retry --flow sync --since 2h`. "
            "--dry-run needs filters."
        )
    if not run_ids:
        how = fresh, from_step, latest
        change = partial(operations.bulk.retry, context, filters, *how, dry_run=dry_run)
        bulk.change_runs(context, "retry", change)
        return

    def retry_one(run_id: int) -> Any:
        operations.runs.retry(context, run_id, fresh, from_step, latest)
        _mention_stored_definition(context, run_id)
        return context.read(views.runs.get, run_id)

    def words(run: Any) -> str:
        version = f", at version {run['version']}" if latest and run["version"] else ""
        return f"{phrases.run_is(run)}{version}."

    context.for_each(run_ids, retry_one, words, needs_worker=True)


@command(commands)
def answer(
    context: CommandContext,
    run_id: Id,
    value: Annotated[str, typer.Argument(metavar="VALUE")],
    question: Annotated[
        str | None, name_option("Only if the open one has this id or name.")
    ] = None,
    comment: Annotated[
        str | None, typer.Option(metavar="TEXT", help="With a choice, if the question takes one.")
    ] = None,
) -> None:
    """Answer a run's question: yes, no, a choice, text or JSON."""
    whole = (
        value if comment is None else operations.choices.commented(context, run_id, value, comment)
    )
    answered = operations.runs.answer(context, run_id, whole, question, Form.TEXT)
    words = f"Answered {answered.question!r} with {compact(answered.value)}."
    context.present(context.read(views.runs.get, run_id), words)
    context.mention_missing_worker(run_id)


@command(commands)
def bump(
    context: CommandContext,
    run_id: Id,
    now: Annotated[bool, typer.Option("--now", help="End its delay too.")] = False,
) -> None:
    """Move a queued run to the front of its queue."""
    operations.runs.bump(context, run_id, now)
    context.present(
        context.read(views.runs.get, run_id), operations.runs.after_bump(context, run_id)
    )


@command(commands)
def pause(context: CommandContext, flow: FlowName, project: Project = None) -> None:
    """Hold back a flow's schedule and queued runs."""
    operations.flows.set_paused(context, *(names := context.flow(project, flow)), True)
    words = f"Paused flow {flow}. Runs that have begun go on."
    context.present(context.read(views.flows.get, *names), words)


@command(commands)
def resume(context: CommandContext, flow: FlowName, project: Project = None) -> None:
    """Let a paused flow go again."""
    operations.flows.set_paused(context, *(names := context.flow(project, flow)), False)
    context.present(context.read(views.flows.get, *names), f"Resumed flow {flow}.")


@command(commands)
def unmap(context: CommandContext, flow: FlowName, project: Project = None) -> None:
    """Remove a flow's kept mapping."""
    had_one = operations.flows.forget_mapping(context, *(names := context.flow(project, flow)))
    words = f"Removed the kept mapping of {flow}." if had_one else f"{flow} has no kept mapping."
    context.present(context.read(views.flows.get, *names), words)


@command(commands)
def slots(
    context: CommandContext,
    queue: Annotated[str, typer.Argument(parser=name_of, metavar="QUEUE")],
    count: Annotated[str, typer.Argument(metavar="N")],
    project: Project = None,
) -> None:
    """Change a queue's slots now.

    Lowering them stops nobody. With `default` for N, the queue follows its project.
    """
    from giveway.common import checks

    # It is checked here too, so that a wrong number makes no database.
    number = None if count == "default" else checks.whole("slots", json_or_text(count))
    context.create()
    known = operations.lookup.queue_names(context)
    having = [its for its, name in known if name == queue]
    project = context.project(project) or operations.lookup.only_project("Queue", queue, having)
    project = project or context.default_project()
    operations.projects.set_slots(context, project, queue, number)
    if (project, queue) not in known:
        others = (name for its, name in known if its == project)
        output.remark(f"{unknown('earlier queue', queue, others)} It has been made.")
    view = context.read(views.queues.get, project, queue)
    context.present(view, f"Queue {queue} has {counted(view['slots'], 'slot')}.")


def _flow_to_stop(context: CommandContext, filters: Filters, name: str) -> tuple[str, str]:
    try:
        return context.flow(str(filters.get("project", "")) or None, name)
    except GivewayError as error:
        if name.isdigit():
            raise type(error)(f"{error} To stop a run: giveway stop --run {name}") from None
        raise


def _mention_stored_definition(context: CommandContext, run_id: int) -> None:
    """Warn whoever has just mended a YAML file, and expects the retry to use it."""
    from giveway.yaml_flows.definition import FIRST_STEP

    first = context.read(views.history.steps, run_id, None, 1)["items"]
    if first and first[0]["name"] == f"{FIRST_STEP}#1":
        output.remark(
            f"Run {run_id} keeps the YAML that it began with. --fresh takes the present file."
        )

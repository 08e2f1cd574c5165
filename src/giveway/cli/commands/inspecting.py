"""Commands that only read. None of them creates a database."""

from functools import partial
from typing import Annotated, Any

import typer

from giveway import operations
from giveway.cli import layouts, output, phrases
from giveway.cli.context import CommandContext, command
from giveway.cli.filters import Filters, with_filters
from giveway.cli.options import Cursor, Id, Limit, Project
from giveway.common.errors import NotFound, unknown
from giveway.operations import views

commands = typer.Typer()

_FOLLOW_EVERY = 0.2  # seconds
_ATTEMPTS_SHOWN = 10


@command(commands, "flows")
def list_flows(
    context: CommandContext, project: Project = None, limit: Limit = 1000, cursor: Cursor = None
) -> None:
    """List the flows and their statuses."""
    from giveway.api import flow_files

    try:
        page = context.read(views.flows.every, project, cursor, limit)
    except NotFound as error:
        # There is no database yet, or it does not know the project.
        page = {"items": _never_started(context, project, set()), "next": None}
        if not (page["items"] or context.loaded.broken):
            raise NotFound(str(error) if context.loaded.apps else flow_files.none_found()) from None
        context.mention_broken_files()
    else:
        if context.flows_option or not context.db_option:
            if cursor is None and page["next"] is None:
                stored = {(flow["project"], flow["name"]) for flow in page["items"]}
                page["items"] += _never_started(context, project, stored)
            context.mention_broken_files()
    context.present_page(page, layouts.flows, "There are no flows.")


@command(commands)
def queues(
    context: CommandContext, project: Project = None, limit: Limit = 50, cursor: Cursor = None
) -> None:
    """List the queues, with who is going and who is behind."""
    page = context.read(views.queues.every, project, cursor, limit)
    context.present_page(page, layouts.queues, "There are no queues.")


@command(commands)
@with_filters
def runs(
    context: CommandContext, filters: Filters, limit: Limit = 50, cursor: Cursor = None
) -> None:
    """List the runs that fit all the filters, the newest first."""
    page = operations.search.page(context, filters, cursor, limit, views.runs.in_full)
    nothing = "There are no such runs."
    if (flow := str(filters.get("flow", ""))) and not page["items"]:
        known = context.read(views.flows.known_names)[0]
        nothing = nothing if flow in known else str(unknown("flow", flow, known))
    context.present_page(page, layouts.runs, nothing)


@command(commands)
def show(context: CommandContext, run_id: Id) -> None:
    """Show one run, its steps and its latest attempts."""
    with context.client.reading() as sql:
        view, steps = views.runs.get(sql, run_id), views.history.steps(sql, run_id)
        tries = views.history.last_attempts(sql, run_id, _ATTEMPTS_SHOWN)
        files = views.files.every(sql, run_id) if view["question"] else []
    context.present(view, lambda view: layouts.run(view, steps, tries, files))


@command(commands)
def attempts(context: CommandContext, run_id: Id, limit: Limit = 50, cursor: Cursor = None) -> None:
    """Show each attempt of a run, with its whole error or result."""
    page = context.read(views.history.attempts, run_id, cursor, limit)
    context.present_page(page, layouts.attempts, "There are no more attempts.")


@command(commands)
def logs(
    context: CommandContext,
    run_id: Id,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing until the run ends.")
    ] = False,
) -> None:
    """Print what a run has printed and logged.

    With both --follow and --json, each line is a JSON object of its own.
    """
    from giveway.operations.views.paging import pages

    read = partial(context.read, views.history.logs, run_id)
    if context.as_json and not follow:
        output.write_json({"items": [line for page in pages(read) for line in page], "next": None})
        return
    cursor, is_last_read = None, not follow
    while True:
        for page in pages(read, cursor):
            cursor = page[-1]["cursor"]
            if context.as_json:
                for line in page:
                    output.write_json(line, indent=None)
            else:
                output.write("\n".join(map(layouts.log_line, page)))
        if is_last_read:
            return
        is_last_read = context.client.watch([run_id], timeout=_FOLLOW_EVERY) is not None


@command(commands)
def why(context: CommandContext, run_id: Id) -> None:
    """Say why a run waits, down to the cause, and what to do about it."""
    view = operations.runs.why(context, run_id)
    context.present(view, lambda view: layouts.why(view, phrases.question_in(context, view)))


def _never_started(context: CommandContext, project: str | None, stored: set[Any]) -> list[Any]:
    """Return the flows that only the code knows. They are read from a scratch database."""
    from contextlib import closing
    from tempfile import TemporaryDirectory

    from giveway.operations.client import Client

    catalog = context.loaded.declarations()[1]
    catalog.flows = [
        spec
        for spec in catalog.flows
        if (spec.project, spec.name) not in stored and project in (None, spec.project)
    ]
    if not catalog.flows:
        return []
    with TemporaryDirectory() as folder, closing(Client(f"{folder}/giveway.db")) as scratch:
        scratch.declare(catalog)
        page = scratch.read(views.flows.every, limit=len(catalog.flows))
    return [{**flow, "id": None} for flow in page["items"]]

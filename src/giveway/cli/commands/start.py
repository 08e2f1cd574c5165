"""`giveway run` and `giveway start`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from giveway.cli import output, phrases
from giveway.cli.options import Db, FlowName, Flows, Json, Params, Project, assignments, name_option
from giveway.cli.place import Place, asker

if TYPE_CHECKING:
    from giveway.api.flow import Flow
    from giveway.common.commands import Start
    from giveway.operations.starting import StartOptions

commands = typer.Typer()

Queue = Annotated[str | None, name_option("Another queue than the flow's.")]
Priority = Annotated[int | None, typer.Option(metavar="N", help="Higher begins first.")]
Delay = Annotated[float | None, typer.Option(metavar="SECONDS", help="Begin no sooner than this.")]
Once = Annotated[
    str | None, typer.Option(metavar="KEY", help="A second start with it answers the first run.")
]
ForceRemoval = Annotated[
    bool, typer.Option("--force-removal", help="Stop the flow's going runs, and go next.")
]
By = Annotated[str | None, typer.Option(metavar="TEXT", help="Who asks. Default: your user name.")]


@commands.command()
def start(
    flow: FlowName,
    params: Params = None,
    queue: Queue = None,
    priority: Priority = None,
    delay: Delay = None,
    idempotency_key: Once = None,
    force_removal: ForceRemoval = False,
    by: By = None,
    project: Project = None,
    as_json: Json = False,
    flows: Flows = None,
    db: Db = None,
) -> None:
    """Queue a run of a flow, and return."""
    from giveway.operations.views import runs

    place = Place(flows, db, create=True)
    options: StartOptions = {
        "queue": queue,
        "priority": priority,
        "delay": delay,
        "idempotency_key": idempotency_key,
        "force_removal": force_removal,
        "queued_by": by,
    }
    command = _checked_start(place, place.flow_code(flow, project), params, options)
    view = place.read(runs.get, place.send(command)[0])
    note = phrases.standing(view)
    words = f"{phrases.run_is(view)} in queue {view['queue']}{f': {note}' if note else ''}."
    output.present(view, as_json, words)
    if view["ended_at"] is None:
        place.mention_missing_worker(view["id"])


commands.command("flow:start", help="The same as `start`.")(start)


def _checked_start(
    place: Place, flow: Flow[..., Any], params: list[str] | None, options: StartOptions
) -> Start:
    """A wrong call is refused before the database is touched, or made."""
    from giveway.operations import starting

    place.mention_broken_files()
    stored = flow.parameters.from_text(assignments(params))
    command = starting.start_command(flow.spec, [stored], asker(), options)
    place.declare()
    return command

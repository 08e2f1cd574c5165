"""`giveway subscriber`."""

from typing import Annotated

import typer

from giveway import operations
from giveway.cli import layouts
from giveway.cli.context import CommandContext, command
from giveway.cli.options import Project, id_option
from giveway.common.wording import counted

commands = typer.Typer()
group = typer.Typer(help="List subscribers, and mend failed deliveries.", no_args_is_help=True)
commands.add_typer(group, name="subscriber")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Event = Annotated[int | None, id_option("Only this event.")]


@command(group, "list")
def list_subscribers(context: CommandContext, project: Project = None) -> None:
    """List the subscribers, and the events that they failed on."""
    page = operations.subscribers.every(context, project)
    context.present_page(page, layouts.subscribers, "There are no subscribers.")


@command(group)
def redeliver(
    context: CommandContext, name: Name, event: Event = None, project: Project = None
) -> None:
    """Have a subscriber's failed events delivered again."""
    count = operations.subscribers.redeliver(context, _project(context, project, name), name, event)
    words = f"{counted(count, 'event')} will be delivered to {name} again."
    context.present({"events": count}, words)


@command(group)
def discard(
    context: CommandContext, name: Name, event: Event = None, project: Project = None
) -> None:
    """Give up on a subscriber's failed events."""
    count = operations.subscribers.discard(context, _project(context, project, name), name, event)
    context.present({"events": count}, f"Discarded {counted(count, 'failed event')} of {name}.")


@command(group)
def drop(context: CommandContext, name: Name, project: Project = None) -> None:
    """Forget a subscriber that was removed from the code, so that its events can be pruned."""
    dropped = operations.subscribers.drop(context, _project(context, project, name), name)
    context.present({"dropped": dropped}, f"Dropped subscriber {dropped}.")


def _project(context: CommandContext, given: str | None, name: str) -> str:
    project = context.project(given) or operations.lookup.project_of_subscriber(context, name)
    return project or context.default_project()

"""`giveway worker`."""

import signal
import sys
from typing import Annotated

import typer

from giveway.cli.options import Db, Flows, Grace, Processes

commands = typer.Typer()


@commands.command()
def worker(
    queue: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Serve only this queue. Repeatable.")
    ] = None,
    processes: Processes = 1,
    grace: Grace = 30,
    flows: Flows = None,
    db: Db = None,
) -> None:
    """Schedule and execute runs until stopped."""
    from giveway.cli import child
    from giveway.operations.supervisor import Supervisor

    supervisor = Supervisor(child.command(flows, db, queue, grace), processes, grace)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: supervisor.stop())
    supervisor.run(lambda client: print(f"Working on {client.db.name}", file=sys.stderr))

"""`giveway demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from giveway.cli import output, phrases

if TYPE_CHECKING:
    from giveway.operations.client import Client

commands = typer.Typer()

_OPENING = """\
Queue erp has one slot. `sync` takes it, starts a `push` for each order in the
same queue, and waits for them. An unrelated `report` is queued before they are.
"""
_NEXT = "Next: write a flows.py, and try `giveway run FLOW`."


@commands.command()
def demo() -> None:
    """Watch a paused run lend its slot, in a temporary database."""
    from contextlib import closing
    from tempfile import TemporaryDirectory

    from giveway.operations.client import Client

    with (
        TemporaryDirectory(prefix="giveway-demo-") as folder,
        closing(Client(f"{folder}/giveway.db")) as client,
    ):
        play(client)
    output.write(_NEXT)


def play(client: Client) -> None:
    """Run the example in that database, and tell what happened in it."""
    from giveway.cli import demo_flows
    from giveway.cli.live.family import Family
    from giveway.cli.live.following import follow
    from giveway.operations.views import runs

    demo_flows.app.use(client)
    output.write(_OPENING)
    family = Family(client)
    sync, report = demo_flows.sync.start(), demo_flows.report.start()
    follow(family, demo_flows.app, [sync.id, report.id])
    orders, _ = sync.result(0), report.result(0)
    with client.reading() as sql:
        borrowers = [run for run in runs.newest(sql)["items"] if run["lent_by"] == sync.id]
    kept_out = report.info()
    waited = phrases.took(kept_out["created_at"], kept_out["began_at"])
    when = "after" if kept_out["began_at"] >= sync.info()["ended_at"] else "before"
    output.write(
        f"\nsync pushed {phrases.counted(orders, 'order')}. While it was paused, "
        f"{phrases.counted(len(borrowers), 'run')} that it needed began on its slot.\n"
        f"report was ahead of them in line, but sync did not need it: it waited {waited},\n"
        f"and began {when} sync had ended.\n"
    )

"""`giveway workers`."""

from typing import Any

import typer

from giveway.cli import output
from giveway.cli.options import Db, Flows, Json
from giveway.cli.place import Place

commands = typer.Typer()


@commands.command()
def workers(as_json: Json = False, flows: Flows = None, db: Db = None) -> None:
    """List the live workers."""
    from giveway.common.commands import Workers

    page = {"items": Place(flows, db).send(Workers()), "next": None}
    nothing = "No worker is alive. Run `giveway worker`."
    output.present_page(page, as_json, lambda items: output.table(map(_row, items)), nothing)


def _row(worker: dict[str, Any]) -> dict[str, object]:
    return {
        "worker": worker["id"],
        "status": worker["status"],
        "executing": len(worker["runs"]),
        "flows": len(worker["flows"]),
        "versions": ", ".join(sorted({flow["version"] for flow in worker["flows"]} - {None})),
        "queues": "all" if worker["queues"] is None else ", ".join(worker["queues"]),
        "brought by": worker["escorts"] and f"run {worker['escorts']}",
    }

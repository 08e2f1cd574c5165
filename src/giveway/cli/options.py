"""Options that many commands take."""

from typing import Annotated

import typer

Flows = Annotated[
    str | None,
    typer.Option(
        "--flows",
        envvar="GIVEWAY_FLOWS",
        metavar="PATH",
        help="A file, a folder or pkg.module:app. Default: flows.py and flows/.",
    ),
]
Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        envvar="GIVEWAY_DB",
        metavar="PATH",
        help="The database. Default: the app's, else .giveway/giveway.db beside the flows.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print what the HTTP API would answer.")]
Grace = Annotated[
    float, typer.Option(min=0, help="Seconds that steps get to finish after SIGTERM or Ctrl-C.")
]
Processes = Annotated[int, typer.Option(min=1, max=256, help="Processes that execute flows.")]

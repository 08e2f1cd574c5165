"""`giveway mcp`."""

import io
import sys

import typer

from giveway.cli import output
from giveway.cli.options import Db, Flows

commands = typer.Typer()


@commands.command()
def mcp(flows: Flows = None, db: Db = None) -> None:
    """Let an agent start flows and keep tasks: an MCP server on stdio."""
    from giveway.common import extras

    extras.require("mcp", "mcp", "`giveway mcp`")
    from giveway.api import loading
    from giveway.api.service import Service
    from giveway.cli.sources import Sources
    from giveway.mcp import server
    from giveway.operations.client import Client

    def current() -> Service:
        if sources.has_changed():
            service.code = {}  # out of date; a worker has the new code, and checks the parameters
        return service

    program, sources = server.build(current), Sources(flows)
    # Until the SDK has turned stdout aside. After that, no print may wait in a buffer.
    with output.stdout_kept_clear(), sources.noting_imports():
        loaded = loading.load(flows, db)
        code, catalog = loaded.offering()
        for file, error in loaded.broken.items():
            output.remark(f"{file} does not load: {error}")
        # A client may start this in any folder: only one with flows gets a database.
        service = Service(Client(loaded.client.location, create=bool(code)), code)
        if code:
            service.client.declare(catalog)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(write_through=True, line_buffering=True)
    program.run()

"""The `giveway` program. Commands import what they need when they run, so that it starts fast."""

import importlib
import pkgutil
import sys

import typer

from giveway.cli import commands
from giveway.common.errors import GivewayError, InvalidInput


def main() -> None:
    program = typer.Typer(
        name="giveway",
        help="Durable flows in queues that lend their slots.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        program.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").commands)
    try:
        program(prog_name="giveway")
    except GivewayError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InvalidInput) else 1)

"""The `giveway` program. Commands import what they need when they run, so that it starts fast."""

import copy
import gc
import importlib
import io
import pkgutil
import re
import sys
from typing import Any

import typer

from giveway.cli import commands, output
from giveway.common import exiting
from giveway.common.errors import GivewayError, InvalidInput

# The help lists these modules' commands first, in the order in which a newcomer needs them.
_FIRST = ["demo", "init", "start", "serve", "inspecting", "control", "task", "project"]
_BETWEEN_COLLECTIONS = 100_000  # new objects


def main() -> None:
    # Looking for cycles among what it imports, and again as it ends, is a sixth of a short command.
    gc.set_threshold(_BETWEEN_COLLECTIONS)
    exiting.skip_last_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = _options_last(sys.argv[1:])
    program = typer.main.get_command(_program(words[0] if words else None))
    if any(re.match(r"-\.?\d", word) for word in words):
        _take_negative_numbers(program)
    try:
        program.main(words, prog_name="giveway")
    except GivewayError as error:
        output.remark(str(error))
        sys.exit(2 if isinstance(error, InvalidInput) else 1)


def _options_last(words: list[str]) -> list[str]:
    """Move the common options behind the command, since they may stand before it, as with git."""
    count = 0
    while words[count:] and words[count].partition("=")[0] in ("--db", "--flows", "--json"):
        count += 2 if words[count] in ("--db", "--flows") else 1
    end = max(words.index("--") if "--" in words else len(words), count)
    return words[count:end] + words[:count] + words[end:]


def _program(called: str | None) -> typer.Typer:
    program = typer.Typer(
        name="giveway",
        help="Durable flows in queues that lend their slots.",
        no_args_is_help=True,
        rich_markup_mode=None,
        callback=_options,
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    names.sort(key=lambda name: [called, *_FIRST, name].index(name))
    parts = []
    for name in names:
        part = importlib.import_module(f"{commands.__name__}.{name}").commands
        # Reading every command's signature would be a good part of a short command's time.
        if called in _names_in(part):
            parts = [part := copy.copy(part)]
            part.registered_commands = [c for c in part.registered_commands if _name(c) == called]
            break
        parts.append(part)
    for part in parts:
        program.add_typer(part)
    return program


def _names_in(part: Any) -> list[str]:
    return [_name(it) for it in (*part.registered_commands, *part.registered_groups)]


def _name(command: Any) -> str:
    return str(command.name or command.callback.__name__)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.write(f"giveway {version('giveway')}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def _take_negative_numbers(command: Any) -> None:
    """Let the -5 of `answer 7 -5` be an argument, and not an unknown option."""
    command.ignore_unknown_options = True
    for below in getattr(command, "commands", {}).values():
        _take_negative_numbers(below)

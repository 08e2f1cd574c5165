"""`giveway init`."""

from pathlib import Path
from typing import Annotated

import typer

from giveway.cli import output
from giveway.common.errors import GivewayError, Refused

commands = typer.Typer()

# The extra suffix keeps the files from being imported, or collected as tests, where they lie.
_STARTER = Path(__file__).parent.parent / "starter"
_FILES = ("flows.py", "flows/nightly.yaml", "test_flows.py")


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path()) -> None:
    """Write a small working project: flows in Python and YAML, and their tests."""
    import os
    import shlex

    if taken := [str(folder / name) for name in _FILES if os.path.lexists(folder / name)]:
        raise Refused(f"Nothing was written, as it would replace {', '.join(taken)}.")
    try:
        (folder / "flows").mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            with (folder / name).open("xb") as file:
                file.write((_STARTER / f"{name}.txt").read_bytes())
            output.write(f"Wrote {folder / name}")
    except OSError as error:
        raise GivewayError(f"{error.filename} cannot be written: {error.strerror}.") from None
    enter = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    output.write(f"\nNext:\n{enter}  giveway run sync\n  giveway serve\n  pytest")

"""Which database is meant."""

import os
from pathlib import Path

from giveway.common.errors import InvalidInput


def database(given: str | os.PathLike[str] | None, flows_folder: Path) -> str:
    """The one given; else $GIVEWAY_DB; else the default for flows in that folder."""
    name = os.fspath(given or "") or os.environ.get("GIVEWAY_DB")
    if not name:
        folder = flows_folder.resolve()
        # flows.py and the files in flows/ belong together.
        return str(
            (folder.parent if folder.name == "flows" else folder) / ".giveway" / "giveway.db"
        )
    if "://" in name or name == ":memory:":
        shown = name.partition("://")[0]  # the rest may hold a password
        raise InvalidInput(f"db must be the path of an SQLite file, and {shown!r} is not one.")
    return str(Path(name).expanduser().resolve())

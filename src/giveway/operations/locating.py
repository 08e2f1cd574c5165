"""Which database is meant."""

import os
import re
from pathlib import Path

from giveway.common.errors import InvalidInput
from giveway.store.opening import is_postgres


def database(given: str | os.PathLike[str] | None, flows_folder: Path) -> str:
    """The one given; else $GIVEWAY_DB; else the default for flows in that folder."""
    name = os.fspath(given or "") or os.environ.get("GIVEWAY_DB")
    if not name:
        folder = flows_folder.resolve()
        # flows.py and the files in flows/ belong together.
        return str(
            (folder.parent if folder.name == "flows" else folder) / ".giveway" / "giveway.db"
        )
    # As SQLAlchemy and some hosts write it.
    name = re.sub(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", name.strip())
    if is_postgres(name):
        return name
    if "password=" in name:
        raise InvalidInput("db must be a path or a postgresql:// URL, not `key=value` settings.")
    if "://" in name or name == ":memory:":
        shown = name.partition("://")[0]  # the rest may hold a password
        raise InvalidInput(f"db must be a path or a postgresql:// URL, and {shown!r} is neither.")
    return str(Path(name).expanduser().resolve())

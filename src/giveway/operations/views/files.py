"""A run's files."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated, Literal

from typing_extensions import TypedDict

from giveway.common.errors import NotFound
from giveway.common.files import references
from giveway.operations.views import history, runs
from giveway.operations.views.paging import Page, numbered_page
from giveway.operations.views.shapes import PAGE, Doc, View, stored_value
from giveway.store import files, outcomes
from giveway.store.database import Sql

Origin = Literal["attachment", "result", "parameter", "step"]
_Holders = dict[Origin, list[tuple[str | None, object]]]  # These are steps and their values.


class StoredFile(TypedDict):
    file: Annotated[str, Doc(f"`{references.PREFIX}` and the SHA-256 of the content.")]
    name: str
    size: int


class RunFile(StoredFile):
    origin: Origin
    step: str | None


def listed(sql: Sql, run_id: int, cursor: str | None = None, limit: int = PAGE) -> Page[RunFile]:
    return numbered_page(every(sql, run_id), cursor, limit, list)


def every(sql: Sql, run_id: int) -> list[RunFile]:
    """Return each file of a run once. Where contents share a name, later ones get a suffix."""
    row = runs.row_of(sql, run_id, whole=True)
    # A signal, an answer and a read of the state hold their values as JSON inside JSON.
    steps = map(history.step_view, outcomes.with_files(sql, run_id))
    holders: _Holders = {
        "attachment": _attached(files.attachments(sql, run_id)),
        "result": [(None, _decoded(row.result))],
        "parameter": [(None, _decoded(row.params))],
        "step": [(it["name"], it["result"]) for it in steps],
    }
    return _within(holders)


def attached(sql: Sql, run_id: int, limit: int) -> list[RunFile]:
    return _within({"attachment": _attached(files.attachments(sql, run_id, limit))})


def at_hand(sql: Sql, run: View, steps: Iterable[View], limit: int) -> list[RunFile]:
    """Return a run's first attachments, and the files in a summary of it and in some steps."""
    holders: _Holders = {
        "attachment": _attached(files.attachments(sql, run["id"], limit)),
        "result": [(None, run["result"].value)],
        "parameter": [(None, run["params"].value)],
        "step": [(it["name"], it["result"]) for it in steps],
    }
    return _within(holders)[:limit]


def with_content(sql: Sql, run_id: int, sha256: str, name: str) -> RunFile:
    """Return the run's file of that content, under that name if it has several."""
    file = references.PREFIX + sha256
    found = _within({"attachment": _attached(files.attachment(sql, run_id, name))})
    if not (found and found[0]["file"] == file):
        found = [it for it in every(sql, run_id) if it["file"] == file]
    if not found:
        raise NotFound(f"Run {run_id} has no such file. It may have been replaced since.")
    return next((it for it in found if it["name"] == name), found[0])


def _attached(rows: list[files.Holder]) -> list[tuple[str | None, object]]:
    return [(it.step, _decoded(it.value)) for it in rows]


def _within(holders: _Holders) -> list[RunFile]:
    found: dict[str, RunFile] = {}
    for origin, values in holders.items():
        for step, data in values:
            for sha256, name, size in references.within(data):
                file = references.PREFIX + sha256
                if name in found and found[name]["file"] != file:
                    name = _with_suffix(name, sha256[:12])
                view = RunFile(file=file, name=name, size=size, origin=origin, step=step)
                found.setdefault(name, view)
    return list(found.values())


def _decoded(stored: str | None) -> object:
    return stored_value(stored) if stored and references.PREFIX in stored else None


def _with_suffix(name: str, suffix: str) -> str:
    path = PurePosixPath(name)
    return str(path.with_name(f"{path.stem}-{suffix}{path.suffix}"))

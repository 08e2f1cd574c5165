"""Uploading, attaching and fetching files."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from giveway.common.errors import unknown
from giveway.common.files import file, references
from giveway.common.files.file import File
from giveway.common.files.references import Reference
from giveway.operations.client import Client
from giveway.operations.context import Context
from giveway.operations.views import files as views
from giveway.operations.views import runs
from giveway.store import files


def upload(context: Context, chunks: Iterable[bytes], name: str) -> dict[str, Any]:
    """Store a content, and return the JSON that stands for it in a parameter."""
    references.checked_name(name)
    sha256, size = context.client.file_store().put(chunks)
    return Reference(sha256, name, size).to_json()


def attach(client: Client, run_id: int, step: str | None, stored: list[dict[str, Any]]) -> None:
    """List stored files among a run's. Each replaces an earlier attachment of its name."""
    with client.db.writing() as sql:
        runs.row_of(sql, run_id)  # A Dask worker may have opened another SQLite file.
        for reference in stored:
            files.attach(sql, run_id, reference["name"], step, json.dumps(reference))


def of_run(context: Context, run_id: int, names: Iterable[str] | None = None) -> list[File]:
    """Return a run's files: those of these names, or all."""
    known = {view["name"]: view for view in context.read(views.every, run_id)}
    wanted = list(known if names is None else dict.fromkeys(names))
    for name in wanted:
        if name not in known:
            raise unknown(f"file of run {run_id}", str(name), known)
    return [opened(context, known[name]) for name in wanted]


def opened(context: Context, view: Mapping[str, Any]) -> File:
    """Return the file that a view of it stands for."""
    reference = Reference(view["file"].removeprefix(references.PREFIX), view["name"], view["size"])
    return file.existing(reference, context.client.file_store())

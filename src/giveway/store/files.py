"""Runs' attachments, and the references to files in all stored values."""

from typing import NamedTuple

from giveway.common.checks import MAX_ID
from giveway.common.files.references import PREFIX, hashes_in
from giveway.store.database import Sql
from giveway.store.queries import select, upsert

_REFERS = f"%{PREFIX}%"
# Logs are large, and a line that mentions a file does not use it.
_NOT_SEARCHED = "giveway_logs"


class Holder(NamedTuple):
    """A stored value that refers to files."""

    step: str | None
    value: str


def attach(sql: Sql, run_id: int, name: str, step: str | None, value: str) -> None:
    """Attach a file in place of any other of its name."""
    upsert(sql, "giveway_attachments", {"run_id": run_id, "name": name}, step=step, value=value)


def attachments(sql: Sql, run_id: int, limit: int = MAX_ID) -> list[Holder]:
    source = "giveway_attachments WHERE run_id = ? ORDER BY name LIMIT ?"
    return select(sql, Holder, source, (run_id, limit))


def attachment(sql: Sql, run_id: int, name: str) -> list[Holder]:
    return select(sql, Holder, "giveway_attachments WHERE run_id = ? AND name = ?", (run_id, name))


def referenced(sql: Sql) -> set[str]:
    """Return the SHA-256 of each content that any text in the database refers to."""
    tables: dict[str, list[str]] = {}
    for table, column in sql.text_columns():
        if table != _NOT_SEARCHED:
            tables.setdefault(table, []).append(f'"{column}"')
    found: set[str] = set()
    for table, columns in tables.items():
        condition = " OR ".join(f"{column} LIKE ?" for column in columns)
        statement = f'SELECT {", ".join(columns)} FROM "{table}" WHERE {condition}'
        for row in sql.stream(statement, [_REFERS] * len(columns)):
            found.update(sha256 for text in row if text for sha256 in hashes_in(text))
    return found

"""Checking a database's format, and migrating it to the latest."""

import json
import os
from typing import NamedTuple

from giveway.common.errors import NotFound, StorageError
from giveway.store import meta, schedules
from giveway.store.database import Sql
from giveway.store.formats import MIGRATIONS


class Dialect(NamedTuple):
    """The parts of the schema that differ between databases."""

    serial: str  # This is a primary key that the database numbers.
    given_id: str  # This is a primary key that the writer numbers.
    blob: str
    clustered: str  # This stores a table in the order of its primary key.
    own_tables: str = ""  # These coordinate processes that share no file system.
    own_format_3: str = ""
    own_format_5: str = ""


def is_current(sql: Sql, name: str, *, may_be_empty: bool) -> bool:
    found = _format(sql, name)
    if not found and not may_be_empty:
        raise NotFound(f"{name} is not a giveway database: it has none of giveway's tables.")
    return found == len(MIGRATIONS)


def refuse_newer(sql: Sql, name: str) -> None:
    """Raise if a newer giveway has migrated the database since this process opened it."""
    _format(sql, name)


def migrate(sql: Sql, dialect: Dialect, name: str) -> None:
    """Bring a database to the latest format. Hold the write lock, so that one process does it."""
    found = _format(sql, name)
    for number, script in enumerate(MIGRATIONS[found:], found + 1):
        for statement in script.format(**dialect._asdict()).split(";\n"):
            if statement.strip():
                sql.run(statement)
        if number == 4:
            _fill_released(sql)
            schedules.fill_names(sql)
    if not found:
        meta.put(sql, "id", os.urandom(8).hex())
    meta.put(sql, "format", str(len(MIGRATIONS)))


def _fill_released(sql: Sql) -> None:
    """Copy `released` out of the JSON, where formats 1 to 3 had it."""
    going = "SELECT id, standing FROM giveway_runs WHERE ended_at IS NULL AND began_at IS NOT NULL"
    ids = [(run_id,) for run_id, state in sql.rows(going) if json.loads(state).get("released")]
    sql.run_many("UPDATE giveway_runs SET released = 1 WHERE id = ?", ids)


def database_id(sql: Sql) -> str:
    """Return what tells this database's runs from another's that have the same ids."""
    return str(meta.get(sql, "id"))


def file_store_id(sql: Sql) -> str:
    """Return the name of the database's folder in a file store, which a copy does not share."""
    return meta.get(sql, "file_store") or database_id(sql)


def set_file_store_id(sql: Sql, name: str) -> None:
    meta.put(sql, "file_store", name)


def _format(sql: Sql, name: str) -> int:
    found = int(meta.get(sql, "format") or 0) if sql.has_table("giveway_meta") else 0
    if found > len(MIGRATIONS):
        raise StorageError(
            f"{name} was written by a newer giveway (format {found}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade giveway."
        )
    return found

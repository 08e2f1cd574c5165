"""Refusing an edit of a task that somebody else has changed since the editor read it."""

from collections.abc import Mapping
from typing import Any

from giveway.common.errors import InvalidInput, Refused, unknown
from giveway.common.wording import brief
from giveway.operations.views import tasks
from giveway.operations.views.shapes import stored_value
from giveway.store.database import Sql

_FIELDS = ("title", "description", "flow", "params", "queue", "parent", "branch")


def unchanged_columns(sql: Sql, task_id: int, expected: Mapping[str, object]) -> dict[str, Any]:
    """Check that the task's fields are as expected, and return their columns as they are stored.

    The scheduler compares those again, in the transaction that makes the change.
    """
    row, columns = tasks.row_of(sql, task_id), {}
    known = {name: "parent_id" if name == "parent" else name for name in _FIELDS}
    known = {name: column for name, column in known.items() if column in row._fields}
    for name, seen in expected.items():
        if name not in known:
            raise InvalidInput(str(unknown("field to expect", name, known)))
        stored = columns[known[name]] = getattr(row, known[name])
        if (present := stored_value(stored) if name == "params" else stored) != seen:
            raise Refused(
                f"Task {task_id} has been changed meanwhile: its {name} is now {brief(present)}. "
                "Nothing was saved."
            )
    return columns

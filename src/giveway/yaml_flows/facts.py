"""What expressions can read of a run and its task. It is stored when the run begins."""

from collections.abc import Collection
from typing import Any

from giveway.api import caller
from giveway.api.app_base import app_of
from giveway.common.reports import Finish
from giveway.operations import views
from giveway.workers import replay

RUN_FIELDS = ("id", "flow", "project", "queue", "scheduled_for")
ENDING_FIELDS = ("status", "error")


def task_fields() -> list[str]:
    return [name for name in views.tasks.Task.__annotations__ if name != "flow_run"]


def of_beginning(execution: "replay.execution.Execution", roots: Collection[str]) -> dict[str, Any]:
    """Return `run` and `task`, if they are among the names that the flow reads."""
    order = execution.order
    found: dict[str, Any] = {}
    if "run" in roots:
        tick = order.tick and order.tick.scheduled_for.isoformat()
        values = order.run_id, order.flow, order.project, order.queue, tick
        found["run"] = dict(zip(RUN_FIELDS, values, strict=True))
    if "task" in roots and order.task_id is not None:
        view = dict(caller.read(app_of(execution).client, views.tasks.get, order.task_id))
        found["task"] = {name: view[name] for name in task_fields() if name in view}
    return found


def of_ending(execution: "replay.execution.Execution", report: Finish) -> dict[str, str | None]:
    """Return the attempt's status, with the headline of its error or the reason for its stop."""
    status, cause = str(report.status), report.error
    if execution.stopped:  # Only the scheduler knows whether it was stopped or has timed out.
        row = caller.read(app_of(execution).client, views.runs.row_of, execution.run_id)
        status, cause = ("failed", row.error) if row.error else ("stopped", row.stop_reason)
    return {"status": status, "error": cause and cause.partition("\n\n")[0]}

"""What a run's page shows of its steps' graph, its attempts, its timeline and its files."""

from giveway.common.waits import WaitKind
from giveway.operations.views import Snapshot, files, flows, history
from giveway.operations.views.shapes import TemplateData, View
from giveway.operations.views.timeline import Timeline
from giveway.web import forms
from giveway.web.pages import step_graph
from giveway.web.pictures.timeline import Picture
from giveway.web.requests import Visit

_ATTEMPTS, _FILES = 10, 20
_ATTEMPT_VALUE = 4_000  # characters shown


def read(visit: Visit, sql: Snapshot, run: View, steps: View) -> TemplateData:
    """`steps` is the page of steps that is shown."""
    spent = Timeline(sql, run, forms.integer("attempt", visit.asked("attempt")))
    attempts = history.attempt_summaries(sql, run["id"], spent.number, _ATTEMPTS, _ATTEMPT_VALUE)
    [status] = (it["status"] for it in attempts if it["number"] == spent.number)
    found = files.at_hand(sql, run, steps["items"], _FILES + 1)
    has_unread_steps = steps["next"] or visit.asked("steps")
    has_long_steps = any(it["too_long"] and it["kind"] != WaitKind.RUNS for it in steps["items"])
    has_long_values = has_long_steps or not (run["params"].whole and run["result"].whole)
    spec = flows.find(sql, run["project"], run["flow"]).spec
    return {
        "graph": step_graph.of_run(sql, run, spec, visit.asked("within") or ""),
        "timeline": Picture(run, spent, status),
        "attempts": attempts,
        "files": found[:_FILES],
        "may_have_more_files": len(found) > _FILES or bool(has_unread_steps) or has_long_values,
    }

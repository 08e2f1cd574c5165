"""What the pages of a YAML flow and of its runs show of its steps."""

from collections.abc import Iterator

from giveway.common import step_paths
from giveway.common.catalog import FlowSpec
from giveway.common.reports import MAX_STEPS_IN_FLIGHT
from giveway.operations.views import Snapshot, step_records
from giveway.operations.views.shapes import TemplateData, View
from giveway.web.pictures.graph import arranged
from giveway.yaml_flows import item_counts, outline
from giveway.yaml_flows.step_marks import Marks
from giveway.yaml_flows.step_states import Node, RunStates, without_states


def of_flow(spec: FlowSpec) -> TemplateData | None:
    """Return None for a Python flow."""
    declared = outline.of_flow(spec)
    return None if declared is None else _stateless(declared)


def of_run(sql: Snapshot, run: View, spec: FlowSpec, chosen: str) -> TemplateData | None:
    """Return the steps that a run goes by. Until it begins, those are the file's."""
    declared, begun = outline.of_flow(spec), outline.begun_with(sql, run["id"])
    if begun is not None:
        drawn = outline.of_definition(begun.definition)
    elif declared is None or run["began_at"] or run["ended_at"]:
        return None
    else:
        drawn = declared
    records = step_records.read(sql, run["id"], has_finally=bool(drawn.final_steps))
    if records is None:
        return _stateless(drawn) | {"is_too_long": True}
    marks = Marks(drawn, records, run["error"])
    totals = {} if begun is None else item_counts.of_run(sql, run["id"], begun, marks)
    states = RunStates(drawn, run, marks, totals, chosen)
    paths = set(_paths([*states.steps, *states.final_steps]))
    starts = {path: marks.starts[path] for path in paths if path in marks.starts}
    children = step_records.results(sql, run["id"], starts.values())
    return _graph(states.steps, states.final_steps, states.cleanups) | {
        "seqs": marks.seqs,
        "children": {path: children[seq][0] for path, seq in starts.items()},
        "is_outdated": declared is not None
        and (drawn.steps, drawn.final_steps) != (declared.steps, declared.final_steps),
        "in_flight_limit": len(records.in_flight) == MAX_STEPS_IN_FLIGHT and MAX_STEPS_IN_FLIGHT,
    }


def _stateless(drawn: outline.Outline) -> TemplateData:
    cleanups = [
        Node(it, it.name + step_paths.CLEANUP) for it in drawn.every_step() if it.has_cleanup
    ]
    return _graph(without_states(drawn.steps), without_states(drawn.final_steps), cleanups[::-1])


def _graph(steps: list[Node], final_steps: list[Node], cleanups: list[Node]) -> TemplateData:
    lists = {"steps": steps, "final_steps": final_steps, "cleanups": cleanups}
    return {**lists, "arranged": arranged, "seqs": {}, "children": {}}


def _paths(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        yield from (it.path for it in (node, *node.listed))
        yield from _paths(node.inner)

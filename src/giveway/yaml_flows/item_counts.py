"""How many items the loops of a run have. A run does not store that, so it is worked out again."""

from contextlib import suppress

from giveway.common.errors import InvalidInput
from giveway.operations import views
from giveway.yaml_flows import items, references
from giveway.yaml_flows.definition import Kind
from giveway.yaml_flows.outline import Begun
from giveway.yaml_flows.scope import Scope
from giveway.yaml_flows.step_marks import Marks, State


def of_run(sql: views.Snapshot, run_id: int, begun: Begun, marks: Marks) -> dict[str, int]:
    """Return each `for_each`'s number of items, by its step's name, where that is cheap to tell.

    It is if the items are in the file, a parameter, or the output of a command or a dispatcher that
    is in no group or loop.
    """
    seqs = {
        step.name: marks.seqs[step.name]
        for step in begun.definition.steps
        if step.kind in (Kind.RUN, Kind.DISPATCHER) and marks.steps.get(step.name) is State.DONE
    }
    counts = {}
    for step, _, _ in begun.definition.every_step():
        read = [it.sole_reference for it in references.found_in(step.for_each)]
        if step.for_each is None or not all(it and it.root in ("params", "steps") for it in read):
            continue
        names = {it.path[0] if it.path else "" for it in read if it and it.root == "steps"}
        wanted = {seqs[name]: name for name in names if name in seqs}
        results = views.step_records.results(sql, run_id, wanted)
        if len(results) == len(names):
            outputs = {wanted[seq]: result for seq, result in results.items()}
            with suppress(InvalidInput):  # The run fails with the same mistake, and shows it.
                scope = Scope({"params": begun.params, "steps": outputs})
                counts[step.name] = len(items.of_loop(step.for_each, scope))
    return counts

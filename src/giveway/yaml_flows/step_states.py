"""The state of each step of a YAML run.

A step's beginning is not stored, and neither is a loop's end. So a step without a record takes the
state of its run once all that it waits for has ended, and a loop is over once the flow is past it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from msgspec import Struct

from giveway.common import step_paths
from giveway.common.status import Status
from giveway.operations.views.shapes import View
from giveway.yaml_flows.definition import Kind
from giveway.yaml_flows.outline import Outline, OutlineStep
from giveway.yaml_flows.step_marks import ENDED, Marks, State

_LISTED = 12  # This many rounds or items of a loop are named.
_OPEN = frozenset({State.RUNNING, State.RETRYING, State.WAITING, State.NEEDS_YOU})

_Marks = dict[str, State]  # Each key is what follows the path at hand, such as `[2]/edit`.


class Node(Struct):
    """A step, or one round or item of it. In a flow, as opposed to a run, it has no state."""

    step: OutlineStep
    path: str
    state: State | None = None
    inner: "list[Node]" = []  # A loop has those of its `shown` round or item.
    counts: dict[State, int] = {}  # These count a loop's rounds or items.
    listed: "list[Node]" = []  # These are the notable ones among them.
    shown: "Node | None" = None
    may_have_more: bool = False  # The loop may have items that `counts` lacks.

    @property
    def segment(self) -> step_paths.Segment:
        return step_paths.segments(self.path)[-1]


def without_states(steps: list[OutlineStep]) -> list[Node]:
    return [Node(step, step.name, inner=without_states(step.steps)) for step in steps]


class RunStates:
    """A run's steps, final steps and cleanups."""

    def __init__(
        self, outline: Outline, run: View, marks: Marks, totals: dict[str, int], chosen: str
    ) -> None:
        """`totals` counts the items of some loops. `chosen` is a round or item to show."""
        self._marks, self._totals, records = marks, totals, marks.records
        self._has_task, self._chosen = records.has_task, set(step_paths.enclosing(chosen))
        self._orders: dict[int, list[OutlineStep]] = {}
        at_the_end = _unfinished(run)
        ending = records.ending or run["status"]
        if ending == Status.DONE or (marks.cleanups and ending == Status.RUNNING):
            unfinished = State.DONE
        elif ending in (Status.STOPPING, Status.STOPPED, Status.FAILED):
            unfinished = State.STOPPED
        else:
            unfinished = at_the_end
        by_step = _by_step([*outline.steps, *outline.final_steps], marks.steps)
        # A retry that is stopped in the queue has reached no further step.
        has_begun = run["began_at"] is not None and bool(records.stored)
        self.steps = self._list(outline.steps, by_step, "", unfinished, has_begun)
        is_ending = records.ending is not None
        self.final_steps = self._list(
            outline.final_steps, by_step, "", at_the_end, is_ending, goes_on=True
        )
        self.cleanups = self._cleanups(outline, at_the_end)

    def _list(
        self,
        steps: list[OutlineStep],
        by_step: dict[str, _Marks],
        prefix: str,
        unfinished: State,
        is_reached: bool,
        *,
        goes_on: bool = False,
    ) -> list[Node]:
        """Return the steps of one list. With `goes_on`, a failure holds up none of them."""
        if id(steps) not in self._orders:
            self._orders[id(steps)] = in_order(steps)
        order, followed = self._orders[id(steps)], set()
        for step in reversed(order):
            if step.name in by_step or step.name in followed:
                followed.update(step.after)
        nodes: dict[str, Node] = {}
        ended: set[str] = set()
        unsure: set[str] = set()
        for step in order:
            is_due = is_reached and ended.issuperset(step.after)
            marks, path = by_step.get(step.name, {}), prefix + step.name
            if not (is_due or marks):
                may_be_due = is_reached and all(it in ended or it in unsure for it in step.after)
                state = State.STOPPED_OR_NOT_BEGUN if may_be_due else State.NOT_BEGUN
                node = _all_as(state, step, path)
            else:
                # A retry keeps records of steps that it has yet to come to again.
                is_early = not is_due and unfinished is State.RUNNING
                read = self._loop if step.is_loop else self._once
                is_past = step.name in followed and bool(marks)
                node = read(step, marks, path, State.NOT_BEGUN if is_early else unfinished, is_past)
            nodes[step.name] = node
            if node.state in ENDED or (goes_on and node.state is State.FAILED):
                ended.add(step.name)
            elif node.state is State.DONE_OR_STOPPED:
                unsure.add(step.name)
        return [nodes[step.name] for step in steps]

    def _once(
        self, step: OutlineStep, marks: _Marks, path: str, unfinished: State, is_past: bool
    ) -> Node:
        """Return a step or a group, or one round or item of it."""
        own = marks.get("")
        if own is State.SKIPPED:
            return _all_as(own, step, path)
        if not step.steps:
            return Node(step, path, self._leaf(step, own, unfinished))
        if own is State.PASSED_OVER:
            unfinished = State.STOPPED
        elif is_past and _OPEN.isdisjoint(marks.values()) and unfinished is not State.NOT_BEGUN:
            unfinished = State.DONE
        by_step = _by_step(step.steps, {rest[1:]: it for rest, it in marks.items() if rest})
        is_reached = own is not State.FAILED  # If so, its own `if` has a mistake.
        inner = self._list(step.steps, by_step, f"{path}/", unfinished, is_reached)
        return Node(step, path, own or _summary({it.state for it in inner}), inner)

    def _leaf(self, step: OutlineStep, own: State | None, unfinished: State) -> State:
        if own is None:
            does_nothing = step.kind in (Kind.WAIT, Kind.RUN_STEPS) and not self._has_task
            return State.DONE if does_nothing else unfinished
        is_cut_short = own in _OPEN and own is not State.RUNNING and unfinished is State.STOPPED
        return State.STOPPED if is_cut_short else own

    def _loop(
        self, step: OutlineStep, marks: _Marks, path: str, unfinished: State, is_past: bool
    ) -> Node:
        own = marks.get("")
        if own is State.SKIPPED:
            return _all_as(own, step, path)
        rest_is = State.STOPPED if own is State.PASSED_OVER else unfinished
        brackets, by_number = _by_number(marks)
        last, total = max(by_number, default=0), self._totals.get(step.name)
        is_going = own is None and unfinished in (State.RUNNING, State.STOPPED)

        def one(number: int) -> Node:
            is_over = is_past or (step.parallel == 1 and number + 1 in by_number)
            its_path = path + brackets.get(number, f"[{number}]")
            return self._once(step, by_number.get(number, {}), its_path, rest_is, is_over)

        # Thousands of items have few different records, and each of those is worked out once.
        numbers: dict[State, list[int]] = defaultdict(list)
        alike: dict[object, list[int]] = {}
        recent = {n for n, it in brackets.items() if step.steps and path + it in self._marks.recent}
        for number in range(1, last + 1):
            is_apart = number == last or number in recent
            key = number if is_apart else tuple(by_number.get(number, {}).items())
            if key not in alike:
                alike[key] = numbers[one(number).state or State.NOT_BEGUN]
            alike[key].append(number)
        if is_going:
            # The next item begins as soon as one has ended, and may have left no record yet.
            ended = sum(len(numbers.get(state, ())) for state in ENDED)
            begun = 1 if total is None else min(total, ended + step.parallel)
            if begun > last:
                numbers[one(last + 1).state or unfinished] += range(last + 1, begun + 1)
                last = begun

        counts = {state: len(numbers[state]) for state in State if state in numbers}
        notable = [n for state in counts for n in numbers[state][::-1][:_LISTED]]
        if step.repeat is not None:
            notable = list(range(last, max(last - _LISTED, 0), -1))
        chosen = [n for n, it in brackets.items() if step.steps and path + it in self._chosen]
        listed = [one(n) for n in list(dict.fromkeys([*chosen, *notable]))[:_LISTED]]
        shown = listed[0] if listed else _all_as(State.NOT_BEGUN, step, path)
        if total is not None and total > last:
            counts[State.NOT_BEGUN] = counts.get(State.NOT_BEGUN, 0) + total - last
        state = own or _summary(set(counts))
        is_known = own or total is not None or is_past or unfinished is State.DONE
        if state in ENDED and not is_known:
            if unfinished is State.STOPPED:
                state = State.DONE_OR_STOPPED
            elif path in self._marks.recent:
                state = State.WAITING if unfinished is State.NOT_BEGUN else unfinished
        listed.sort(key=lambda it: it.segment.number or 0)
        node = Node(step, path, state, shown.inner, counts, listed, shown if listed else None)
        node.may_have_more = step.repeat is None and total is None and state not in ENDED
        return node

    def _cleanups(self, outline: Outline, unfinished: State) -> list[Node]:
        """Return a node for each step with a cleanup, in the order in which they run."""
        paths: dict[str, list[str]] = defaultdict(list)
        names = {step.name for step in outline.steps}
        for path in self._marks.cleanups:
            paths[path if path in names else step_paths.segments(path)[-1].step].append(path)
        found = []
        for step in outline.every_step():
            if step.has_cleanup or step.name in paths:
                states = {
                    it: self._leaf(step, self._marks.cleanups[it], unfinished)
                    for it in paths[step.name]
                }
                counted = Counter(states.values())
                state = _summary(set(counted))
                path = next((it for it in states if states[it] is state), step.name)
                counts = {it: counted[it] for it in State if it in counted and len(states) > 1}
                found.append(Node(step, path + step_paths.CLEANUP, state, counts=counts))
        return found[::-1]


def in_order(steps: Sequence[OutlineStep]) -> list[OutlineStep]:
    """Return the steps so that each follows those that it waits for."""
    by_name = {step.name: step for step in steps}
    sorter = TopologicalSorter({step.name: step.after for step in steps})
    return [by_name[name] for name in sorter.static_order()]


def _unfinished(run: View) -> State:
    """Return the state of a step that the run has come to, and that has left no record."""
    if run["ended_at"]:
        return State.DONE if run["status"] is Status.DONE else State.STOPPED
    return State.RUNNING if run["executing"] else State.NOT_BEGUN


def _all_as(state: State, step: OutlineStep, path: str) -> Node:
    return Node(step, path, state, [_all_as(state, it, f"{path}/{it.name}") for it in step.steps])


def _summary(states: set[State | None]) -> State:
    """Return the state of a group or a loop, from those of its parts."""
    if State.DONE_OR_STOPPED in states and states & {State.NOT_BEGUN, State.STOPPED_OR_NOT_BEGUN}:
        states = states | {State.STOPPED}
    for state in State:
        if state in states and state not in ENDED and state is not State.NOT_BEGUN:
            return state
    if states <= {State.NOT_BEGUN}:
        return State.NOT_BEGUN
    return State.WAITING if State.NOT_BEGUN in states else State.DONE


def _by_step(steps: list[OutlineStep], marks: _Marks) -> dict[str, _Marks]:
    names = {step.name for step in steps}
    found: dict[str, _Marks] = defaultdict(dict)
    for path, state in marks.items():
        name = path if path in names else path.partition("[")[0].partition("/")[0]
        found[name][path[len(name) :]] = state
    return found


def _by_number(marks: _Marks) -> tuple[dict[int, str], dict[int, _Marks]]:
    """Return each round's or item's part of the path, such as `[2:acme]`, and its marks."""
    brackets: dict[int, str] = {}
    found: dict[int, _Marks] = defaultdict(dict)
    for path, state in marks.items():
        if end := path.find("]") + 1:
            number = int(path[1 : end - 1].partition(":")[0])
            brackets[number], found[number][path[end:]] = path[:end], state
    return brackets, found

"""Why a live run is not finished: the chain from it down to the cause."""

import shlex
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from giveway.common.status import OnBusy, Status
from giveway.common.waits import WaitKind
from giveway.kernel import gates, kept_keys, lending, stalls, starts, workers
from giveway.kernel.model import Gate, Node, Queue, Run, Task, Wait
from giveway.kernel.state import State

_NAMED = 3  # One sentence lists this many runs or tasks.


class Link(Struct):
    text: str
    run_id: int | None = None
    task_id: int | None = None


class Why(Struct):
    """Why a run is not finished.

    `cause` is one of: executing, overdue, stopping, person, signal, timer, unstarted_task,
    no_worker, import_error, on_hold, no_slots, ended.
    """

    run_id: int
    status: Status
    summary: str
    chain: list[Link]
    cause: str
    advice: str | None = None
    gate: str | None = None  # It is "queue" or "key", if the run itself waits for room there.

    def __str__(self) -> str:
        return self.summary


class _Reason(NamedTuple):
    text: str
    behind: list[Node]  # This is what it waits for, and is empty at a root cause.
    cause: str = ""
    advice: str | None = None
    gate: str | None = None


def explain(state: State, run: Run, on_busy: OnBusy) -> Why:
    """Follow the nearest chain that ends in a cause. Chains across gates may loop back."""
    reasons: dict[Node, _Reason] = {}
    came_from: dict[Node, Node] = {}
    stack: list[tuple[Node, Node]] = [(run, run)]
    last: Node = run
    while stack:
        node, waiter = stack.pop()
        if node in reasons:
            continue
        # Marking it late lets a waiter's best lead be followed, even if another names it too.
        last, came_from[node] = node, waiter
        reason = reasons[node] = _reason(state, node)
        if not reason.behind:
            break
        stack += [(ahead, node) for ahead in reversed(reason.behind) if ahead not in reasons]
    path = [last]
    while path[-1] is not run:
        path.append(came_from[path[-1]])
    chain = [_link(node, reasons[node].text) for node in reversed(path)]
    is_replaceable = on_busy is OnBusy.LATEST or run.debounce_limit is not None
    if is_replaceable and not run.going and (spared := _why_not_replaced(run)):
        chain[0].text += f" A newer start does not replace it, since {spared}."
    summary = chain[0].text if len(chain) == 1 else f"{chain[0].text} {chain[-1].text}"
    root = reasons[last]
    return Why(run.id, run.status, summary, chain, root.cause, root.advice, reasons[run].gate)


def _why_not_replaced(run: Run) -> str | None:
    if run.schedule is not None:
        return "it is a schedule's tick"
    if (waiter := starts.waiter_of(run)) is not None:
        return f"{waiter} waits for it"
    return None if run.parent is None else f"its parent, {run.parent}, may wait for it"


def _link(node: Node, text: str) -> Link:
    subject = str(node)
    sentence = f"{subject[0].upper()}{subject[1:]} {text}."
    if isinstance(node, Run):
        return Link(sentence, node.id, node.task.id if node.task else None)
    return Link(sentence, None, node.id)


def _reason(state: State, node: Node) -> _Reason:
    if isinstance(node, Task):
        return _of_task(node)
    assert isinstance(node, Run)
    if node.overdue is not None:
        return _Reason(node.overdue, [], "overdue" if node.ending is None else "stopping")
    if node.ending is not None and not node.due:
        return _of_stopping(node)
    if node.executing:
        return _Reason("is executing", [], "executing")
    if node.going and not node.due:
        return _of_wait(min(node.waits.values(), key=_relevance))
    return _unready(state, node) or _refused(state, node)


def _of_task(task: Task) -> _Reason:
    if task.run is not None:
        return _Reason(f"waits on its {task.run}", [task.run])
    advice = f"Run `giveway task dispatch {task.id}`, or `giveway task done {task.id}`."
    if task.last_status in (Status.FAILED, Status.STOPPED):
        verb = "failed" if task.last_status is Status.FAILED else "was stopped"
        return _Reason(f"is not done, and its last run {verb}", [], "person", advice)
    return _Reason("is not done, and has no live run", [], "unstarted_task", advice)


def _of_stopping(run: Run) -> _Reason:
    if run.cleanup_until is not None:
        text = f"is stopping, and executes its cleanup until {_time(run.cleanup_until)} at most"
        return _Reason(text, [], "stopping", _how_to_force(run))
    if run.executing:
        return _Reason("is stopping, and keeps its slot until its code has ended", [], "stopping")
    children: list[Node] = list(run.children)
    return _Reason(f"is stopping, and waits for {_name_some(children)} to end", children)


def _how_to_force(run: Run) -> str:
    return f"To end it without its cleanup, run `giveway stop --run {run.id} --force`."


def _situation(run: Run, otherwise: str) -> str:
    return otherwise if run.ending is None else "is stopping and could clean up"


def _relevance(wait: Wait) -> tuple[bool, bool]:
    """Sort a wait that needs a person first, and a timer of asyncio's last."""
    return not wait.needs_person(), wait.kind is WaitKind.TIMER


def _of_wait(wait: Wait) -> _Reason:
    # What needs a person or has begun comes first, since the rest usually waits behind it.
    stuck = wait.needing_person
    pending = sorted(wait.pending, key=lambda node: (node not in stuck, not _has_begun(node)))
    if wait.step_order is not None:
        pending = [wait.step_order.ready.peek()]
    traits, run = wait.traits, wait.run
    end = None if wait.deadline is None else _time(wait.deadline)
    step = wait.name.rpartition("#")[0]
    fields = {"pending": _name_some(pending), "end": end, "step": step, "attempt": run.attempt}
    if wait.signal is not None:
        fields["signal"], fields["until"] = wait.signal.name, f" until {end}" if end else ""
        fields["send"] = _how_to_signal(run.route.flow.project, wait.signal.name)
    text = traits.why.format(**fields)
    advice = traits.advice and traits.advice.format(id=run.id, **fields)
    cause = "" if traits.waits_for in ("runs", "tasks") else traits.waits_for
    return _Reason(text, pending, cause, advice)


def _how_to_signal(project: str, name: str) -> str:
    options = [] if project == "default" else ["--project", project]
    return shlex.join(["giveway", "signal", *options, *["--"] * name.startswith("-"), name])


def _has_begun(node: Node) -> bool:
    return node.going or (isinstance(node, Task) and node.run is not None and node.run.going)


def _unready(state: State, run: Run) -> _Reason | None:
    flow = run.route.flow
    if not run.going:
        if run.waits_on:
            needed = sorted(run.waits_on, key=lambda node: not _has_begun(node))
            return _Reason(f"is queued, waiting on {_name_some(needed)}", needed)
        if run.not_before is not None:
            return _Reason(_delay(run, run.not_before), [], "timer")
        if flow.held:
            advice = f"Run `giveway resume {flow.name}`."
            return _Reason("is queued, and its flow is on hold", [], "on_hold", advice)
    if run.route.workers:
        return None
    reason = _unserved(state, run)
    if run.ending is None:
        return reason
    if (timer := state.timers.entries.get(run)) is not None:
        reason = reason._replace(text=f"{reason.text}. It waits until {_time(timer[0])}")
    return reason._replace(advice=f"{reason.advice} {_how_to_force(run)}")


def _delay(run: Run, until: float) -> str:
    if run.debounce_limit is None:
        return f"is delayed until {_time(until)}"
    if until >= run.debounce_limit:
        return f"is debouncing until {_time(until)}, when its max_wait is over"
    limit = _time(run.debounce_limit)
    return f"is debouncing until {_time(until)}, and further starts can extend that to {limit}"


def _unserved(state: State, run: Run) -> _Reason:
    flow = run.route.flow
    situation = _situation(run, "could go on" if run.going else "is queued")
    if flow.import_error:
        text = f"{situation}, but its flow's file does not load: {flow.import_error}"
        advice = "Mend the file. The run goes on once a worker has loaded it."
        return _Reason(text, [], "import_error", advice)
    version = "" if run.route.version is None else f" at version {run.route.version!r}"
    text = f"{situation}, but no live worker has its flow{version} and serves {run.route.queue}"
    offered = workers.offered_versions(state, flow)
    if not offered or run.route.version in (None, *offered):
        return _Reason(text, [], "no_worker", "Run `giveway worker`.")
    other = "with no version" if offered[-1] is None else f"at version {offered[-1]!r}"
    advice = (
        f"Run `giveway retry {run.id} --latest` to move it to the present version, "
        "or start a worker with its own."
    )
    return _Reason(f"{text}. A worker has the flow {other}", [], "no_worker", advice)


def _refused(state: State, run: Run) -> _Reason:
    queue = run.route.queue
    if run.going and not run.released:
        for gate in run.gates():
            if not gates.has_room(gate):
                text = f"{_situation(run, 'could go on')}, but {_fullness(gate)}"
                return _Reason(text, list(gate.executing))
        suspects: list[Node] = [w.suspect for w in run.route.workers if w.suspect is not None]
        return _Reason("has lost several workers, and waits to have one to itself", suspects)
    queued = "is queued" if run.ending is None else "is stopping, and stands in line to clean up"
    if queue.slots == 0:
        advice = f"Run `giveway slots {queue.name} 1`."
        return _Reason(f"{queued}, and {queue} has no slots", [], "no_slots", advice)
    gate = queue
    if (key := state.key_of(run)) and lending.admits(state, queue, run, queue.slots):
        gate = key
        earlier = kept_keys.kept_for(state, key, run)
        if earlier is not None and stalls.refusing_key(state, run) is None:
            text = f"{queued}: {key} is kept for {earlier}, which comes before it"
            return _Reason(text, [earlier], gate="key")
    holders: list[Node] = [*gate.executing, *gate.free_lenders, *gate.paused]
    text = f"{queued}{_place_in_queue(state, run, gate)}: {_fullness(gate)}"
    return _Reason(text, holders, gate="queue" if gate is queue else "key")


def _place_in_queue(state: State, run: Run, gate: Gate) -> str:
    if not isinstance(gate, Queue):
        return ""
    rank = run.rank()
    ahead = 0
    for member, entry in gate.ready.entries.items():
        if isinstance(member, Run):
            ahead += entry < rank
        elif entry < rank:
            place, compacted = rank[:3], state.compacted
            ahead += sum(it[:3] < place and compacted.get(it.id) is it for it in member.compacted)
    return f" behind {ahead} other{'s' if ahead > 1 else ''}" if ahead else ""


def _fullness(gate: Gate) -> str:
    slots = "its one slot" if gate.slots == 1 else f"its {gate.slots} slots"
    if len(gate.executing) >= gate.slots:
        return f"{gate} is full, with {_name_some(list(gate.executing))} on {slots}"
    holders: list[Node] = [*gate.executing, *gate.paused]
    return (
        f"{gate} is held by {_name_some(holders)}, and a paused run lends its slot only to work "
        "that it needs"
    )


def _name_some(nodes: list[Node]) -> str:
    names = [str(node) for node in nodes[:_NAMED]]
    if len(nodes) > _NAMED:
        names.append(f"{len(nodes) - _NAMED} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")

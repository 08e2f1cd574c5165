"""Levels: every node stands higher than all that it waits on, `parent` edges included.

So the search for a loop need only look between the levels of a new edge's two ends.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain

from giveway.kernel.model import Node, Run, Task
from giveway.kernel.state import State

TASK_GAP = 2  # leaves room for a task's run, so that queueing one moves no task


def below(state: State, node: Node) -> Iterable[Node]:
    if isinstance(node, Task) and not node.done:
        return chain(node.waits_on, state.steps.get(node.id, ()))
    return node.waits_on


def above(state: State, node: Node) -> Iterable[Node]:
    if isinstance(node, Task) and (plan := state.open_plan_of(node)) is not None:
        return chain(node.waiters, (plan,))
    return node.waiters


def make_room(state: State, upper: Node, lower: Node) -> None:
    """For an edge that closes no loop. It moves whichever side takes less work."""
    if isinstance(lower, Run) and not lower.waits_on:
        lower.level = min(lower.level, upper.level - 1)  # as for nearly every child run
        return
    gap = _gap(upper, lower)
    if upper.level - lower.level >= gap:
        return
    sunk, lifted = {lower: upper.level - gap}, {upper: lower.level + gap}
    sinking, lifting = _push(state, sunk, -1), _push(state, lifted, 1)
    while (has_more_to_sink := next(sinking, False)) and next(lifting, False):
        pass
    for node, level in (lifted if has_more_to_sink else sunk).items():
        node.level = level


def _gap(one: Node, other: Node) -> int:
    return TASK_GAP if isinstance(one, Task) and isinstance(other, Task) else 1


def _push(state: State, moved: dict[Node, int], way: int) -> Iterator[bool]:
    """Add the nodes that the one in `moved` pushes along. Yields for each edge looked at."""
    step = above if way > 0 else below
    # In the order of their old levels, so that each node's new one is final before it pushes.
    heap = [(0, 0, node) for node in moved]
    while heap:
        node = heapq.heappop(heap)[-1]
        for other in step(state, node):
            level = moved[node] + way * _gap(node, other)
            if (level - moved.get(other, other.level)) * way > 0:
                if other not in moved:
                    heapq.heappush(heap, (other.level * way, len(moved), other))
                moved[other] = level
            yield True

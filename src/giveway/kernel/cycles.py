"""Refusing an edge that would close a loop."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain

from giveway.common.errors import Deadlock
from giveway.kernel.model import Node, Task
from giveway.kernel.state import State

_SPELLED_OUT = 40  # nodes of a loop that its message names


def refuse_loop(
    state: State, waiters: Collection[Node], targets: Collection[Node], through: str | None = None
) -> None:
    """Raise `Deadlock` if making the waiters wait on the targets would close a loop.

    `through` names a node between them that is not in the graph yet.
    """
    path = _path(state, targets, waiters)
    if path is None:
        return
    names = [str(node) for node in path]
    loop = [names[-1], *([through] if through else []), *names]
    if len(loop) > _SPELLED_OUT:
        half = _SPELLED_OUT // 2
        loop[half:-half] = [f"{len(loop) - _SPELLED_OUT} more"]
    raise Deadlock(
        f"That would close a loop: {loop[0]} would wait on "
        + ", which waits on ".join(loop[1:])
        + "."
    )


def _path(state: State, tops: Collection[Node], bottoms: Collection[Node]) -> list[Node] | None:
    """A chain of waits from a top to a bottom. Every `parent` edge counts."""

    def down(node: Node) -> Iterable[Node]:
        if isinstance(node, Task) and not node.done:
            return chain(node.waits_on, state.steps.get(node.id, ()))
        return node.waits_on

    def up(node: Node) -> Iterable[Node]:
        if isinstance(node, Task) and not node.done and node.parent_id in state.tasks:
            plan = state.tasks[node.parent_id]
            if not plan.done:
                return chain(node.waiters, (plan,))
        return node.waiters

    # Either search alone gives the answer. Taking turns costs the smaller side only, which keeps
    # building a graph linear whichever end it is built from.
    rising, falling = _search(bottoms, tops, up), _search(tops, bottoms, down)
    while True:
        found = next(rising, None)
        if found is None or found:
            return found
        found = next(falling, None)
        if found is None or found:
            return found and found[::-1]


def _search(
    starts: Collection[Node], goals: Collection[Node], step: Callable[[Node], Iterable[Node]]
) -> Iterator[list[Node]]:
    """Yield an empty list for each edge looked at, then the way back from a goal, if any."""
    wanted = set(goals)
    came_from: dict[Node, Node | None] = dict.fromkeys(starts)
    frontier = list(came_from)
    for node in frontier:
        if node in wanted:
            path = [node]
            while (previous := came_from[path[-1]]) is not None:
                path.append(previous)
            yield path
        for neighbour in step(node):
            if neighbour not in came_from:
                came_from[neighbour] = node
                frontier.append(neighbour)
            yield []

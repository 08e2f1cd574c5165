"""Arranging a YAML flow's steps as series and parallel branches, which nest as lists do."""

from collections import Counter
from functools import reduce
from itertools import accumulate, groupby
from operator import and_, or_
from typing import Literal, NamedTuple

from giveway.yaml_flows.step_marks import State
from giveway.yaml_flows.step_states import Node, in_order

_MAX_DEPTH = 4  # Branches inside more lists than this would not fit a phone.
_LONG = 16  # A list of more parts is folded where nothing calls for attention.
_MARGIN = 3  # This many parts stay in sight at each end of a fold.
_QUIET = (None, State.DONE, State.SKIPPED, State.NOT_BEGUN)


class Block(NamedTuple):
    """Several steps. In a `mixed` block neither shape fits, so each names those it waits for."""

    shape: Literal["series", "parallel", "mixed", "fold"]
    parts: "list[Block | Node]"
    counts: Counter[State | None]  # These count its steps by state.
    first: str  # It is the name of its first step.


def arranged(nodes: list[Node]) -> Block:
    """Return the steps of one list as a series."""
    places = {node.step.name: place for place, node in enumerate(nodes)}
    order = [places[step.name] for step in in_order([node.step for node in nodes])]
    # A set of steps is an integer, with a bit for each step's place in the list.
    before = [0] * len(nodes)
    for place in order:
        for name in nodes[place].step.after:
            before[place] |= before[places[name]] | 1 << places[name]

    def series(some: list[int], depth: int) -> Block:
        return _block("series", [stage(it, depth) for it in _stages(some, before)])

    def stage(some: list[int], depth: int) -> Block | Node:
        if len(some) == 1:
            return nodes[some[0]]
        if depth >= _MAX_DEPTH or len(branches := _branches(some, before)) == 1:
            return _block("mixed", [nodes[place] for place in some])
        return _block("parallel", [series(it, depth + 1) for it in branches])

    return series(order, 0)


def _stages(some: list[int], before: list[int]) -> list[list[int]]:
    """Cut steps, given in order, wherever all the later ones wait for all the earlier ones."""
    before_the_rest = list(accumulate((before[place] for place in reversed(some)), and_))[::-1]
    stages: list[list[int]] = []
    earlier = 0
    for place, awaited in zip(some, before_the_rest, strict=True):
        if earlier & awaited == earlier:
            stages.append([])
        stages[-1].append(place)
        earlier |= 1 << place
    return stages


def _branches(some: list[int], before: list[int]) -> list[list[int]]:
    """Divide steps into sets that do not wait for each other, in the order of the file."""
    within = sum(1 << place for place in some)
    branches: dict[int, list[int]] = {}
    for place in some:
        needed = before[place] & within
        joined = [it for it in branches if it & needed] if needed else []
        members = [member for it in joined for member in branches.pop(it)]
        branches[reduce(or_, joined, 1 << place)] = [*members, place]
    return sorted(branches.values(), key=min)


def _block(
    shape: Literal["series", "parallel", "mixed", "fold"], parts: list[Block | Node]
) -> Block:
    counts = Counter(it.state for it in parts if isinstance(it, Node))
    for part in parts:
        if isinstance(part, Block):
            counts.update(part.counts)
    first = parts[0].first if isinstance(parts[0], Block) else parts[0].step.name
    is_long = len(parts) > _LONG and shape != "fold"
    return Block(shape, _folded(parts) if is_long else parts, counts, first)


def _folded(parts: list[Block | Node]) -> list[Block | Node]:
    found: list[Block | Node] = []
    for is_quiet, group in groupby(parts, _is_quiet):
        same = list(group)
        if is_quiet and len(same) > 3 * _MARGIN:
            same[_MARGIN:-_MARGIN] = [_block("fold", same[_MARGIN:-_MARGIN])]
        found += same
    return found


def _is_quiet(part: Block | Node) -> bool:
    states = [*part.counts] if isinstance(part, Block) else [part.state, *part.counts]
    inner = part.parts if isinstance(part, Block) else part.inner
    return all(state in _QUIET for state in states) and all(map(_is_quiet, inner))

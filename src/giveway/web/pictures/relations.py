"""The tasks around one task, from left to right in the order in which they can be done."""

from typing import NamedTuple

from giveway.operations.views import board
from giveway.operations.views.shapes import View
from giveway.store.database import Sql

WIDTH, HEIGHT = 184, 54  # of a task's box

_ACROSS, _DOWN, _MARGIN = WIDTH + 48, HEIGHT + 14, 22
_REACH = 2  # relations away from the task
_AT_EACH_REACH = 8  # tasks


class Box(NamedTuple):
    task: View
    x: int
    y: int


class Arrow(NamedTuple):
    kind: str
    path: str
    done: bool  # it holds nothing up any more


class Picture(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int
    more: bool
    box_size: tuple[int, int] = WIDTH, HEIGHT


def draw(sql: Sql, task: View) -> Picture:
    cards, columns = {task["id"]: task}, {task["id"]: 0}
    edges: dict[tuple[int, int, str], None] = {}  # the needed task, the one that needs it, how
    more = False
    for side in (-1, 1):
        frontier = [task["id"]]
        for reach in range(1, _REACH + 1):
            nearer, frontier = frontier, []
            for near in nearer:
                related = board.related(sql, near, needed=side < 0, limit=_AT_EACH_REACH)
                more |= related["more"]
                for card in related["items"]:
                    far = card["id"]
                    if far not in cards and len(frontier) < _AT_EACH_REACH:
                        cards[far], columns[far] = card, side * reach
                        frontier.append(far)
                    if far not in cards:
                        more = True
                        continue
                    edges[(far, near, card["kind"]) if side < 0 else (near, far, card["kind"])] = (
                        None
                    )
    _spread(columns, list(edges))
    boxes = _boxes(cards, columns)
    arrows = [
        Arrow(kind, _path(boxes[needed], boxes[needing]), cards[needed]["done"])
        for needed, needing, kind in edges
    ]
    width = max(box.x for box in boxes.values()) + WIDTH + 2
    height = max(box.y for box in boxes.values()) + HEIGHT + 2
    return Picture(list(boxes.values()), arrows, width, height, more)


def _spread(columns: dict[int, int], edges: list[tuple[int, int, str]]) -> None:
    """Move tasks outward until arrows point right. Done tasks may form a loop, hence the bound."""
    for _ in range(_AT_EACH_REACH):
        for needed, needing, _kind in edges:
            if columns[needed] >= columns[needing]:
                if columns[needed] < 0:
                    columns[needed] = columns[needing] - 1
                elif columns[needing] > 0:
                    columns[needing] = columns[needed] + 1


def _boxes(cards: dict[int, View], columns: dict[int, int]) -> dict[int, Box]:
    stacks = [
        [task_id for task_id, its in columns.items() if its == column]
        for column in sorted(set(columns.values()))
    ]
    tallest = max(map(len, stacks))
    return {
        task_id: Box(
            cards[task_id],
            2 + across * _ACROSS,
            _MARGIN + (2 * down + tallest - len(stack)) * _DOWN // 2,
        )
        for across, stack in enumerate(stacks)
        for down, task_id in enumerate(stack)
    }


def _path(start: Box, end: Box) -> str:
    x1, y1, x2, y2 = start.x + WIDTH, start.y + HEIGHT // 2, end.x - 1, end.y + HEIGHT // 2
    if end.x - start.x == _ACROSS:
        return f"M{x1} {y1}C{x1 + 26} {y1} {x2 - 30} {y2} {x2 - 6} {y2}H{x2}"
    # Over the top of the columns between, or it would seem to end in one of their boxes.
    return (
        f"M{x1} {y1}C{x1 + 30} {y1} {x1 + 10} 6 {x1 + 44} 6H{x2 - 44}"
        f"C{x2 - 14} 6 {x2 - 34} {y2} {x2 - 6} {y2}H{x2}"
    )

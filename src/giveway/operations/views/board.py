"""Tasks as cards: a page of them, and the tasks around one."""

from collections.abc import Callable, Sequence

from giveway.common.status import ENDED, Status
from giveway.common.task_wording import given_key
from giveway.operations.views.shapes import TemplateData, View
from giveway.store import board, tasks
from giveway.store.board import count_waiting_on as count_waiting_on
from giveway.store.database import Row, Sql

COUNTED = 1_000  # A card counts its steps and its needs up to this.

_MAX_DISTANCE = 2  # relations
_MAX_AT_EACH_DISTANCE = 8  # tasks
_COLUMNS: dict[str | None, str] = {
    None: "to_do",
    Status.QUEUED: "queued",
    Status.RUNNING: "going",
    Status.BLOCKED: "going",
    Status.STOPPING: "going",
    Status.NEEDS_YOU: "needs_you",
    Status.FAILED: "needs_you",
    Status.STOPPED: "needs_you",
    Status.DONE: "needs_you",  # Its run left it open, and only a person may repeat that.
}


def column_of(run_status: str | None, may_repeat: int) -> str:
    """Return an open task's column. One that was reopened is to do, however its run ended."""
    return "to_do" if may_repeat and run_status in ENDED else _COLUMNS[run_status]


def cards(sql: Sql, task_ids: Sequence[int]) -> list[TemplateData]:
    found, figures = tasks.by_ids(sql, task_ids), board.figures(sql, task_ids, COUNTED)
    return [_card(found[task_id], figures[task_id]) for task_id in task_ids if task_id in found]


def page_of(
    sql: Sql, read: Callable[[int, int], Sequence[int]], count: int, start: int, limit: int
) -> TemplateData:
    """Return a page of cards, and where the pages beside it start. Past the end it is the last.

    `read` takes a start and a limit, and returns ids.
    """
    if start >= count:
        start = max(count - 1, 0) // limit * limit
    return {
        "items": cards(sql, read(start, limit)),
        "count": count,
        "start": start,
        "previous": max(start - limit, 0) if start else None,
        "next": start + limit if start + limit < count else None,
    }


def listed(sql: Sql, ids: Sequence[int], start: int, limit: int) -> TemplateData:
    """Return a page of these tasks' cards."""
    return page_of(sql, lambda first, most: ids[first : first + most], len(ids), start, limit)


def related(sql: Sql, task_id: int, *, needed: bool, limit: int) -> TemplateData:
    """Return the tasks that it needs, or that need it, each with the `kind` of the relation."""
    edges = tasks.neighbours(sql, task_id, needed=needed, limit=limit + 1)
    by_id = {card["id"]: card for card in cards(sql, [other for other, _ in edges[:limit]])}
    items = [by_id[other] | {"kind": kind} for other, kind in edges[:limit]]
    return {"items": items, "more": len(edges) > limit}


class TaskGraph:
    """The tasks within a few relations of one task. One that it needs has a negative distance."""

    def __init__(self, sql: Sql, task: View) -> None:
        self.cards = {task["id"]: task}
        self.distances = {task["id"]: 0}
        self.edges: list[tuple[int, int, str]] = []  # Each leads from the task that is needed.
        self.truncated = False
        for side in (-1, 1):
            frontier = [task["id"]]
            for distance in range(1, _MAX_DISTANCE + 1):
                frontier = self._add_related(sql, frontier, side * distance)

    def _add_related(self, sql: Sql, frontier: list[int], distance: int) -> list[int]:
        added: list[int] = []
        for near in frontier:
            found = related(sql, near, needed=distance < 0, limit=_MAX_AT_EACH_DISTANCE)
            self.truncated |= found["more"]
            for card in found["items"]:
                far, kind = card["id"], card["kind"]
                if far not in self.cards and len(added) < _MAX_AT_EACH_DISTANCE:
                    self.cards[far], self.distances[far] = card, distance
                    added.append(far)
                edge = (far, near, kind) if distance < 0 else (near, far, kind)
                if far not in self.cards:
                    self.truncated = True
                elif edge not in self.edges:
                    self.edges.append(edge)
        return added


def _card(card: tasks.Card, figures: Row) -> TemplateData:
    done, cancelled = card.done_at is not None, card.cancelled_at is not None
    column = "done" if done or cancelled else column_of(card.run_status, card.may_repeat)
    status, word = _badge(card, column)
    steps_done, step_count, needs = figures
    return card._asdict() | {
        "key": given_key(card.task_key),
        "labels": tasks.labels_of(card),
        "done": done,
        "cancelled": cancelled,
        "column": column,
        "status": status,
        "word": word,
        "live_run": None if card.run_status in ENDED else card.run_id,
        "waits_on": 0 if column == "done" else needs,
        "steps": step_count,
        "steps_done": steps_done,
    }


def _badge(card: tasks.Card, column: str) -> tuple[str, str]:
    """Return the status whose look the task has, and the word for it."""
    if column == "done":
        return ("done", "done") if card.cancelled_at is None else ("stopped", "cancelled")
    if column == "to_do":
        return "idle", "to do"
    if card.run_status == Status.DONE:
        return "needs_you", "left open"
    return str(card.run_status), str(card.run_status).replace("_", " ")

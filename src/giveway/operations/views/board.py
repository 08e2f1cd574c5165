"""Tasks as cards: the board's columns, a plan's steps, and the tasks around one."""

from collections.abc import Sequence

from giveway.common.status import Status
from giveway.operations.views.shapes import MAX_ID, View, page, position
from giveway.store import cards as stored
from giveway.store.database import Sql

OPEN_COLUMNS = ("to_do", "queued", "going", "needs_you")
COUNTED = 1_000  # steps or needs of one card

_WINDOW = 5_000  # open tasks that one look sorts into columns
_COLUMNS: dict[str | None, str] = {
    None: "to_do",
    Status.DONE: "to_do",  # its run left it open
    Status.QUEUED: "queued",
    Status.RUNNING: "going",
    Status.BLOCKED: "going",
    Status.STOPPING: "going",
    Status.NEEDS_YOU: "needs_you",
    Status.FAILED: "needs_you",
    Status.STOPPED: "needs_you",
}


def columns(
    sql: Sql, project: str | None, only: str | None, cursor: str | None, limit: int
) -> dict[str, View]:
    """Each a page with a `count`, which is a lower bound unless it is `exact`."""
    shown = {}
    if only != "done":
        window = stored.open_after(sql, project, position(cursor), _WINDOW)
        exact = len(window) < _WINDOW
        statuses: dict[int, str | None] = dict(window)
        if not exact and only is None:
            statuses |= dict(stored.going(sql, project, _WINDOW))
        for name in [only] if only else OPEN_COLUMNS:
            ids = sorted(task for task, status in statuses.items() if _COLUMNS[status] == name)
            first, following = page(ids, limit, lambda task: task)
            shown[name] = {
                "items": cards(sql, first),
                "next": following or (None if exact else str(window[-1][0])),
                "count": len(ids),
                "exact": exact,
            }
    if only in (None, "done"):
        ids = stored.done_before(sql, project, position(cursor, MAX_ID), COUNTED)
        first, following = page(ids, limit, lambda task: task)
        counts = {"count": len(ids), "exact": len(ids) < COUNTED}
        shown["done"] = {"items": cards(sql, first), "next": following, **counts}
    return shown


def cards(sql: Sql, task_ids: Sequence[int]) -> list[View]:
    found = stored.by_ids(sql, task_ids)
    return [_card(sql, found[task_id]) for task_id in task_ids if task_id in found]


def steps(sql: Sql, plan_id: int, cursor: str | None, limit: int) -> View:
    found = stored.steps_after(sql, plan_id, position(cursor), limit + 1)
    ids, following = page(found, limit, lambda task: task)
    return {"items": cards(sql, ids), "next": following}


def related(sql: Sql, task_id: int, *, needed: bool, limit: int) -> View:
    """The tasks that it needs, or that need it, each with the `kind` of the relation."""
    edges = stored.neighbours(sql, task_id, needed=needed, limit=limit + 1)
    by_id = {card["id"]: card for card in cards(sql, [other for other, _ in edges[:limit]])}
    items = [by_id[other] | {"kind": kind} for other, kind in edges[:limit]]
    return {"items": items, "more": len(edges) > limit}


def _card(sql: Sql, card: stored.Card) -> View:
    done = card.done_at is not None
    steps_done, step_count = stored.count_steps(sql, card.id, COUNTED)
    return card._asdict() | {
        "done": done,
        "column": "done" if done else _COLUMNS[card.run_status],
        "waits_on": 0 if done else stored.count_open_needs(sql, card.id, COUNTED),
        "steps": step_count,
        "steps_done": steps_done,
    }

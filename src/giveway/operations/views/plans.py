"""A plan's steps, in the order in which `run_steps` takes them."""

import heapq
from collections import Counter, defaultdict

from giveway.operations.views import board
from giveway.operations.views.paging import cursor_number
from giveway.operations.views.shapes import TemplateData
from giveway.store import board as stored
from giveway.store import task_search
from giveway.store.database import Sql


def steps(sql: Sql, plan_id: int, cursor: str | None, limit: int) -> TemplateData:
    """Return a page of the done steps as they ended, then the open ones, then the cancelled."""
    rows = stored.steps(sql, plan_id)
    done = sorted((done_at, step) for step, done_at, _ in rows if done_at is not None)
    cancelled = [step for step, _, cancelled_at in rows if cancelled_at is not None]
    waiting = [step for step, done_at, dropped in rows if done_at is None and dropped is None]
    ids = [*(step for _, step in done), *_in_running_order(sql, waiting), *cancelled]
    page = board.listed(sql, ids, cursor_number(cursor), limit)
    return page | {"done": len(done), "open": len(waiting)}


def _in_running_order(sql: Sql, open_steps: list[int]) -> list[int]:
    """Each time, take the lowest step that waits on no other, through any task."""
    unmet, above = Counter[int](), defaultdict[int, list[int]](list)
    own, seen, frontier = set(open_steps), set(open_steps), open_steps
    while frontier:
        edges = [*task_search.open_needs(sql, frontier), *stored.open_steps(sql, frontier)]
        for upper, lower in edges:
            unmet[upper] += 1
            above[lower].append(upper)
        frontier = list({lower for _, lower in edges} - seen)
        seen.update(frontier)
    if not unmet:
        return open_steps
    # A task outside the plan holds back no step by itself, so it goes as soon as it can.
    ready, order = sorted((task in own, task) for task in seen if task not in unmet), []
    while ready:
        is_step, task = heapq.heappop(ready)
        if is_step:
            order.append(task)
        for upper in above.get(task, ()):
            unmet[upper] -= 1
            if not unmet[upper]:
                heapq.heappush(ready, (upper in own, upper))
    return order

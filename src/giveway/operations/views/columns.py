"""The board's columns, and the lists of ready and of cancelled tasks."""

from functools import partial

from giveway.operations.views import board, tasks
from giveway.operations.views.paging import cursor_number
from giveway.operations.views.shapes import TemplateData
from giveway.store import board as stored
from giveway.store.database import Sql
from giveway.store.task_search import TaskSearch
from giveway.store.tasks import last_id as last_id

OPEN_COLUMNS = ("to_do", "queued", "going", "needs_you")
ENDED_LISTS = ("done", "cancelled")  # The column "done" has the cancelled tasks too.
LISTS = ("ready", *OPEN_COLUMNS, *ENDED_LISTS)

# The whole board looks for a text in all open tasks, and in ended ones up to this total.
_SEARCHED, _LEAST_ENDED = 12_000, 2_000


def columns(
    sql: Sql,
    project: str | None,
    filters: tasks.TaskFilters,
    only: str | None,
    cursor: str | None,
    limit: int,
) -> dict[str, TemplateData]:
    """Return a page of each column, or of one of the `LISTS`, with the `count` of all that fit.

    A column that was searched only in part has the number of tasks that were, as `searched`.
    """
    search, start, shown = tasks.checked(sql, project, filters), cursor_number(cursor), {}
    if only not in ENDED_LISTS:
        for name, ids in _open_lists(sql, search, only).items():
            shown[name] = board.listed(sql, ids, start, limit)
    if only is None or only in ENDED_LISTS:
        search = search._replace(cancelled=only == "cancelled" or None)
        shown[only or "done"] = _ended(sql, search, start, limit, in_full=only is not None)
    return shown


def open_ids(
    sql: Sql, project: str | None, filters: tasks.TaskFilters, only: str | None
) -> list[int]:
    """Return all the open tasks that `columns` would list."""
    found = _open_lists(sql, tasks.checked(sql, project, filters), only)
    return [task_id for ids in found.values() for task_id in ids]


def _open_lists(sql: Sql, search: TaskSearch, only: str | None) -> dict[str, list[int]]:
    rows = stored.open_tasks(sql, search._replace(ready=only == "ready" or None))
    if only == "ready":
        return {only: [row[0] for row in sorted(rows, key=lambda row: (-row[1], row[0]))]}
    found: dict[str, list[tuple[int, int]]] = {name: [] for name in OPEN_COLUMNS}
    for task_id, _, run_id, status, may_repeat in rows:
        found[board.column_of(status, may_repeat)].append((run_id, task_id))
    for name in OPEN_COLUMNS[1:]:
        found[name].sort(reverse=True)
    return {name: [it for _, it in found[name]] for name in found if only in (None, name)}


def _ended(sql: Sql, search: TaskSearch, start: int, limit: int, *, in_full: bool) -> TemplateData:
    if search.labels and not search.text:
        return board.listed(sql, stored.all_ended(sql, search), start, limit)
    count = stored.count_ended(sql, search)
    if not search.text:
        return board.page_of(sql, partial(stored.ended, sql, search), count, start, limit)
    most = count if in_full else max(_SEARCHED - stored.count_open(sql, search), _LEAST_ENDED)
    page = board.listed(sql, stored.ended(sql, search, 0, most), start, limit)
    return page | {"searched": most if most < count else None}

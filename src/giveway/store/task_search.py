"""Finding tasks. Labels and text have no index. Text is matched as `scanning` matches runs."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from giveway.common.stored import plain_json
from giveway.common.task_wording import label_words
from giveway.store import queries, scanning, task_content, tasks
from giveway.store.database import Row, Sql, rows_for
from giveway.store.tasks import TaskRow

Place = tuple[int, int]  # These are the priority and the id of the task that a page follows.

TEXTS = "id, title, task_key, params, labels"

_AT_ONCE = 500
_RESPELLED = re.compile(r"\\|[0-9][.eE]")  # An escape or a float may read otherwise once decoded.
_LIVE_RUN = "giveway_runs r WHERE r.id = t.run_id AND r.ended_at IS NULL"
_NEEDS = "giveway_relations e JOIN giveway_tasks n ON n.id = e.needs_id WHERE n.done_at IS NULL"
_READY = f"""{tasks.OPEN} AND NOT EXISTS (SELECT 1 FROM {_LIVE_RUN})
    AND NOT EXISTS (SELECT 1 FROM {_NEEDS} AND e.task_id = t.id)"""


class TaskSearch(NamedTuple):
    """A filter of None fits every task."""

    project: str | None = None
    parent: int | None = None
    key: str | None = None
    done: bool | None = None  # False means open, so not cancelled either.
    cancelled: bool | None = None
    ready: bool | None = None
    labels: Mapping[str, str | None] = {}
    text: str | None = None


def find(sql: Sql, search: TaskSearch, after: Place | None, limit: int) -> list[TaskRow]:
    """Return the tasks that fit, the oldest first. Ready ones go by their priority before that."""
    if not search.text:
        return tasks.in_order(sql, _candidates(sql, search, after, limit))
    return list(islice(_scan(sql, search, search.text, after), limit))


def live_runs(sql: Sql, task_ids: Iterable[int]) -> dict[int, int]:
    statement = f"""SELECT id, run_id FROM giveway_tasks t
        WHERE id IN ({{ids}}) AND EXISTS (SELECT 1 FROM {_LIVE_RUN})"""
    return dict(rows_for(sql, statement, task_ids))


def open_needs(sql: Sql, task_ids: Iterable[int]) -> list[tuple[int, int]]:
    """Return pairs of one of the tasks, and a task that it needs and that is not done."""
    statement = f"SELECT DISTINCT e.task_id, e.needs_id FROM {_NEEDS} AND e.task_id IN ({{ids}})"
    return sorted(rows_for(sql, statement, task_ids))


def mentioning(sql: Sql, rows: list[Row], text: str) -> list[Row]:
    """Return those of the rows whose task has the text. Each begins with the columns `TEXTS`."""
    needle, folded = scanning.folded(text), scanning.folded

    @cache
    def in_labels(stored: str) -> bool:
        return scanning.mentions(label_words(json.loads(stored or "{}")), needle)

    @cache
    def in_params(stored: str) -> bool:
        may_have_it = needle in folded(stored) or _RESPELLED.search(stored) is not None
        return may_have_it and scanning.mentions([json.loads(plain_json(stored))], needle)

    found = {
        row[0]
        for row in rows
        if needle in folded(row[1])
        or (row[2] and needle in folded(row[2]))
        or in_labels(row[4])
        or in_params(row[3])
    }
    rest = [row[0] for row in rows if row[0] not in found]
    longer = (*task_content.descriptions(sql, rest).items(), *task_content.comment_texts(sql, rest))
    found.update(task_id for task_id, its_text in longer if needle in folded(its_text))
    return [row for row in rows if row[0] in found]


def conditions(search: TaskSearch) -> tuple[str, list[object]]:
    """Return a condition on `giveway_tasks t` for all but the text, and its parameters."""
    columns = {"project": search.project, "parent_id": search.parent, "task_key": search.key}
    where, params = queries.matching(columns)
    if search.done is not None:
        where += " AND done_at IS NOT NULL" if search.done else f" AND {tasks.OPEN}"
    if search.cancelled is not None:
        where += f" AND cancelled_at IS {'NOT NULL' if search.cancelled else 'NULL'}"
    if search.ready is not None:
        where += f" AND {'' if search.ready else 'NOT '}({_READY})"
    for name, value in search.labels.items():
        # A quote inside a name or a value is escaped, so only a whole name can match.
        pair = tasks.stored_labels({name: value or ""})[1:-1]
        pair = pair.removesuffix('"') if value is None else pair
        where += " AND labels != '' AND replace(replace(labels, ?, ''), ?, '') != labels"
        params += ["{" + pair, ", " + pair]
    return where, params


def _candidates(sql: Sql, search: TaskSearch, after: Place | None, limit: int) -> list[int]:
    where, params = conditions(search)
    if after is not None and search.ready:
        where += " AND (priority < ? OR priority = ? AND id > ?)"
        params += [after[0], *after]
    elif after is not None:
        where += " AND id > ?"
        params.append(after[1])
    order = "priority DESC, id" if search.ready else "id"
    source = f"giveway_tasks t WHERE {where} ORDER BY {order} LIMIT ?"
    return queries.select_ids(sql, source, (*params, limit))


def _scan(sql: Sql, search: TaskSearch, text: str, after: Place | None) -> Iterator[TaskRow]:
    count = _AT_ONCE
    while ids := _candidates(sql, search, after, count):
        for start in range(0, len(ids), _AT_ONCE):
            rows = tasks.in_order(sql, ids[start : start + _AT_ONCE])
            after = rows[-1].priority, rows[-1].id
            texts = [(it.id, it.title, it.task_key, it.params, it.labels, it) for it in rows]
            yield from (found[-1] for found in mentioning(sql, texts, text))
        if len(ids) < count:
            return
        count *= 4  # Each round sorts all the ready tasks, so the rounds must be few.

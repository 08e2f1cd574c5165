"""Runs."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from giveway.common.checks import MAX_ID, checked_id
from giveway.common.errors import NotFound
from giveway.common.status import Relation, Role, Status
from giveway.common.waits import WaitKind
from giveway.operations.views.paging import Page, cursor_number, page
from giveway.operations.views.shapes import (
    Doc,
    TemplateData,
    Time,
    excerpt,
    iso_time,
    stored_value,
    view_of,
)
from giveway.store import labels, listings, outcomes, places, runs, tasks, waits
from giveway.store.database import Sql
from giveway.store.queries import Filters
from giveway.store.run_rows import RunRow as RunRow
from giveway.store.run_rows import read_options, read_state

MAX_NEEDS = 1_000  # A run lists this many blockers, and as many tasks that it follows.


class Progress(TypedDict):
    done: float
    total: float | None


class Wait(TypedDict):
    name: str
    kind: WaitKind
    signal: Annotated[str | None, Doc("The name of the signal that it waits for.")]
    release: bool
    until: Time | None


class Question(TypedDict):
    id: Annotated[str, Doc("Unlike its `name`, it changes when a retry asks anew.")]
    name: str
    question: str
    details: str | None
    role: Role
    schema: dict[str, Any]
    until: Time | None
    refusal: NotRequired[Annotated[str | None, Doc("Why the flow refused the last answer.")]]
    refused: NotRequired[Annotated[Any, Doc("That answer.")]]


class Blocker(TypedDict):
    task_id: int
    title: str
    done: bool
    cancelled: bool
    undispatched: bool
    flow_run: "Run | None"


class Run(TypedDict):
    id: int
    project: str
    flow: str
    queue: str
    key: str | None
    labels: dict[str, str]
    status: Status
    behind: Annotated[int | None, Doc("0 while going, n as the n-th queued, null once ended.")]
    priority: int
    attempt: int
    late: Annotated[bool, Doc("Whether it had not ended at its `deadline`.")]
    deadline: Time | None
    version: str | None
    task_id: int | None
    parent_id: int | None
    detached: bool
    lent_by: Annotated[int | None, Doc("The paused run on whose slot it began.")]
    executing: bool
    released: bool
    worker: str | None
    step: str | None
    progress: Progress | None
    waits: list[Wait]
    question: Question | None
    waits_on: Annotated[list[int], Doc("Ids of tasks.")]
    blockers: Annotated[list[Blocker], Doc("Up to 1,000, with open ones preferred.")]
    blocker_count: int
    children: Annotated[dict[str, int], Doc("How many have each status.")]
    params: dict[str, Any] | None
    jdm_info: dict[str, Any] | None
    result: Any
    omitted: list[str]
    error: str | None
    stop_reason: str | None
    queued_by_user_id: int | None
    queued_by_text: str | None
    schedule: Annotated[str | None, Doc("The name of the schedule that started it.")]
    scheduled_for: Time | None
    not_before: Time | None
    created_at: Time
    updated_at: Time
    began_at: Time | None
    ended_at: Time | None


rows_by_id = listings.runs_by_id
child_counts = listings.child_counts
newest_id = runs.last_id
count_needing_a_person = listings.count_needing_a_person


def get(sql: Sql, run_id: int) -> Run:
    return _with_relatives(sql, [row_of(sql, run_id, whole=True)])[0]


def several(sql: Sql, run_ids: Sequence[int]) -> dict[int, Run]:
    """Return what `get` would for each of the runs that exists."""
    found = _with_relatives(sql, listings.runs_by_id(sql, run_ids, whole=True))
    return {view["id"]: view for view in found}


def row_of(sql: Sql, run_id: int, *, whole: bool = False) -> RunRow:
    found = listings.runs_by_id(sql, [checked_id("run", run_id)], whole=whole)
    if not found:
        raise NotFound(f"There is no run {run_id}.")
    return found[0]


def root_of(sql: Sql, run_id: int) -> int:
    """Return the id of the run's topmost ancestor, or its own."""
    while (found := rows_by_id(sql, [run_id])) and found[0].parent_id is not None:
        run_id = found[0].parent_id
    return run_id


def waiter_of(row: RunRow) -> int | None:
    """Return the id of the run whose Wait has queued this one."""
    asker = (row.queued_by_text or "").removeprefix("run ")
    return int(asker) if row.task_id and asker.isdecimal() and len(asker) < 19 else None


def search(
    sql: Sql, filters: Filters, statuses: Sequence[Status], cursor: str | None, limit: int
) -> Page[TemplateData]:
    """List the newest runs that match, as `summaries`."""
    ids = listings.newest_ids(sql, filters, statuses, cursor_number(cursor, MAX_ID), limit + 1)
    return page(ids, limit, str, partial(summaries, sql))


def rows(
    sql: Sql, filters: Filters, statuses: Sequence[Status], before: int | None, limit: int
) -> list[RunRow]:
    """Return the rows of the newest runs that match."""
    return listings.runs_by_id(sql, listings.newest_ids(sql, filters, statuses, before, limit))


def in_full(sql: Sql, run_ids: Iterable[int]) -> list[Run]:
    """Return runs in the order given, with their waits, children and blockers."""
    return _with_relatives(sql, listings.runs_by_id(sql, run_ids))


def by_id(sql: Sql, run_ids: Iterable[int]) -> dict[int, Run]:
    """Return runs without their waits, children and blockers, to show inside another view."""
    return _views(sql, listings.runs_by_id(sql, run_ids))


def summaries(sql: Sql, run_ids: Iterable[int], width: int = 300) -> list[TemplateData]:
    """Return runs in the order given, at a bounded cost: without children and blockers.

    `params`, `result` and `jdm_info` are `Excerpt`s of at most `width` characters.
    """
    found, excerpts = listings.clipped_runs(sql, run_ids, width + 1), {}
    for row in found:
        clipped = {"params": row.params, "result": row.result, "jdm_info": row.jdm_info}
        excerpts[row.id] = {name: excerpt(text, width) for name, text in clipped.items()}
        # A clipped value is no longer JSON, so `_view` must not decode it.
        row.params, row.result, row.jdm_info = "null", None, None
        if row.error and len(row.error) > width:
            row.error = f"{row.error[:width]}…"
    views = _views(sql, found)
    _add_waits(sql, views)
    return [{**view, **excerpts[run_id]} for run_id, view in views.items()]


def summary(sql: Sql, run_id: int, width: int) -> TemplateData:
    """Return one run as `summaries` does."""
    return summaries(sql, [row_of(sql, run_id).id], width)[0]


def _with_relatives(sql: Sql, rows: Sequence[RunRow]) -> list[Run]:
    views = _views(sql, rows)
    have_begun = (row.id for row in rows if row.began_at is not None or row.attempt > 1)
    for run_id, counts in listings.child_counts(sql, have_begun).items():
        views[run_id]["children"] = counts
    _add_waits(sql, views)
    task_ids = {row.id: _holder_task(row, views[row.id]) for row in rows}
    _add_blockers(sql, [(views[run_id], it) for run_id, it in task_ids.items() if it is not None])
    return list(views.values())


def _views(sql: Sql, rows: Sequence[RunRow]) -> dict[int, Run]:
    in_line = places.in_line(sql, rows)
    views = {row.id: _view(row, in_line.get(row.id, 0)) for row in rows}
    # Only a live run's row says whether it has labels.
    labelled = [
        it.id for it in rows if it.ended_at is not None or read_state(it.standing).has_labels
    ]
    for run_id, its_labels in labels.of_runs(sql, labelled).items():
        views[run_id]["labels"] = its_labels
    return views


def _view(row: RunRow, place: int) -> Run:
    options, state = read_options(row.terms), read_state(row.standing)
    activity = stored_value(row.activity) or {}
    done = activity.get("done")
    return view_of(
        Run,
        row,
        key=row.run_key,
        labels={},
        status=Status(row.status),
        behind=place if row.ended_at is None else None,
        version=options.version,
        detached=options.detached,
        late=state.deadline is not None and state.deadline.has_passed,
        deadline=state.deadline and state.deadline.at,
        executing=state.executing,
        released=bool(row.released),
        worker=row.worker if state.executing else None,
        step=activity.get("step") if state.executing else None,
        progress=None if done is None else {"done": done, "total": activity["total"]},
        waits=[],
        question=None,
        waits_on=[],
        blockers=[],
        blocker_count=0,
        children={},
        params=stored_value(row.params or None),
        jdm_info=stored_value(row.jdm_info),
        result=stored_value(row.result or None),
        omitted=[name for name in ("params", "result") if getattr(row, name) == ""],
        schedule=options.tick and options.tick.schedule,
        scheduled_for=options.tick and options.tick.at,
        not_before=state.not_before,
    )


def _add_waits(sql: Sql, views: dict[int, Run]) -> None:
    going = [view["id"] for view in views.values() if view["began_at"] and not view["ended_at"]]
    for run_id, wait in waits.of_runs(sql, going):
        view, name, kind, until = views[run_id], wait.name, wait.kind, iso_time(wait.deadline)
        signal = None if wait.signal is None else wait.signal.name
        view["waits"].append(view_of(Wait, wait, signal=signal, until=wait.deadline))
        if kind is WaitKind.ASK and view["question"] is None:
            asked: Any = {"id": wait.question_id, "name": name, "until": until}
            view["question"] = asked = asked | stored_value(wait.question)
            if "refusal" in asked and (answer := _answer_before(sql, run_id, name)) is not None:
                asked["refused"] = stored_value(answer)


def _answer_before(sql: Sql, run_id: int, name: str) -> str | None:
    label, _, count = name.rpartition("#")
    earlier = outcomes.latest_named(sql, run_id, f"{label}#{int(count) - 1}")
    return stored_value(earlier.value).get("value") if earlier and earlier.value != "null" else None


def _holder_task(row: RunRow, view: Run) -> int | None:
    """Return the id of the run's task. A child has its parent's only while it is at a Wait."""
    is_at_wait = any(wait["kind"] is WaitKind.BLOCKERS for wait in view["waits"])
    return row.task_id or (read_options(row.terms).acts_for if is_at_wait else None)


def _add_blockers(sql: Sql, views: list[tuple[Run, int]]) -> None:
    needs = tasks.needs(sql, {task_id for _, task_id in views}, MAX_NEEDS)
    latest = by_id(sql, {n.run_id for n in needs if n.run_id and n.kind == Relation.BLOCKS})
    by_task = {task_id: list(its) for task_id, its in groupby(needs, lambda need: need.task_id)}
    for view, task_id in views:
        kinds = {wait["kind"] for wait in view["waits"]}
        is_held = view["status"] is Status.QUEUED or WaitKind.BLOCKERS in kinds
        for need in by_task.get(task_id, ()):
            is_waiting = is_held and need.done_at is None and need.waiter_done_at is None
            if is_waiting and need.needs_id not in view["waits_on"][-1:]:
                view["waits_on"].append(need.needs_id)
            if need.kind == Relation.BLOCKS:
                view["blockers"].append(_blocker(need, latest.get(need.run_id or 0)))
                view["blocker_count"] = need.total


def _blocker(need: tasks.Need, run: Run | None) -> Blocker:
    done = need.done_at is not None
    idle = not done and (run is None or run["ended_at"] is not None)
    state = {"done": done, "cancelled": need.cancelled_at is not None, "undispatched": idle}
    return view_of(Blocker, need, task_id=need.needs_id, flow_run=run, **state)

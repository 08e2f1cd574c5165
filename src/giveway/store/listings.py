"""The statements that list and count runs for views."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from giveway.common.checks import MAX_ID
from giveway.common.status import Status
from giveway.store import queue_ranges, runs
from giveway.store.database import Sql, rows_for, scalar
from giveway.store.queries import Filters, columns, count, matching, select, select_ids
from giveway.store.run_rows import FINISHED, LIVE, NEEDS_ATTENTION, PARAMS, RunRow

LISTED_VALUE = 2**15  # characters

_GOING = f"giveway_runs WHERE project = ? AND queue = ? AND {LIVE} AND began_at IS NOT NULL"
QUEUED = f"giveway_runs WHERE project = ? AND queue = ? AND {LIVE} AND began_at IS NULL"
_ENDED_SINCE = f"giveway_runs WHERE project = ? AND queue = ? AND {FINISHED} AND ended_at >= ?"
_LIVE_OF_FLOW = f"giveway_runs WHERE project = ? AND flow = ? AND {LIVE}"

_ATTENTION_STATUSES = (Status.NEEDS_YOU, Status.FAILED, Status.STOPPED)
_GOING_STATUSES = (Status.RUNNING, Status.STOPPING, Status.BLOCKED)
_RECENT = 2_000  # ids
_FEW = 10_000  # Up to this many rows are quicker to sort than to find among the others.
_WALKED = 30_000  # Up to this many ids are quicker to walk than to count by an index first.
_MANY = 300_000  # This many index entries are worth reading to learn where a search should begin.
_UNINDEXED_ID = "id + 0"  # This keeps the planner from walking the primary key.
_ANY_PROJECT = "project IN (SELECT name FROM giveway_projects)"  # Two indexes begin with it.


class LiveCount(NamedTuple):
    going: int = 0
    queued: int = 0


class Condition(NamedTuple):
    """Part of a statement's WHERE, with its parameters."""

    text: str = "1 = 1"
    params: Sequence[object] = ()


class BegunRun(NamedTuple):
    """A run that has begun, with what tells whose slot it used and when."""

    id: int
    project: str
    queue: str
    status: str
    released: int
    lent_by: int | None
    parent_id: int | None
    task_id: int | None
    began_at: float
    ended_at: float | None


def runs_by_id(sql: Sql, ids: Iterable[int], *, whole: bool = False) -> list[RunRow]:
    """Return the runs that exist, in the order given.

    Unless `whole`, long parameters and results are empty, or a page could take gigabytes.
    """
    value = "{0}" if whole else f"CASE WHEN length({{0}}) > {LISTED_VALUE} THEN '' ELSE {{0}} END"
    return _runs(sql, ids, params=value.format(PARAMS), result=value.format("result"))


def clipped_runs(sql: Sql, ids: Iterable[int], width: int) -> list[RunRow]:
    """Return runs with only the beginning of each value that has no limit on its length."""
    values = {"params": PARAMS, "result": "result", "error": "error", "jdm_info": "jdm_info"}
    return _runs(sql, ids, **{name: f"substr({it}, 1, {width})" for name, it in values.items()})


def _runs(sql: Sql, ids: Iterable[int], **expressions: str) -> list[RunRow]:
    wanted = dict.fromkeys(ids)
    statement = f"SELECT {columns(RunRow, **expressions)} FROM giveway_runs WHERE id IN ({{ids}})"
    rows = (RunRow(*row) for row in rows_for(sql, statement, wanted))
    found = {row.id: row for row in rows}
    return [found[run_id] for run_id in wanted if run_id in found]


def newest_ids(
    sql: Sql,
    filters: Filters,
    statuses: Sequence[Status],
    before: int | None,
    limit: int,
    lowest: int = 0,
    also: Condition | None = None,
) -> list[int]:
    """Find the newest runs that fit some filters, without reading the history.

    No index holds every run by status or by queue, since each index costs every commit. So this
    looks at the latest ids first, and then asks the small index that each status does have.
    """
    filters = {column: value for column, value in filters.items() if value is not None}
    matches, params = matching(filters)
    further, its_params = also or Condition()
    end = min(runs.last_id(sql) + 1, MAX_ID if before is None else before)

    def newest(condition: str, key: str = "id", start: int = lowest) -> list[int]:
        source = f"""giveway_runs WHERE {key} >= ? AND {key} < ? AND {matches} AND {condition}
            AND {further} ORDER BY {key} DESC LIMIT ?"""
        return select_ids(sql, source, (start, end, *params, *its_params, limit))

    of_status = has_status(statuses)
    if "parent_id" in filters or "task_id" in filters or not (filters or statuses):
        return newest(of_status)
    found = newest(of_status, start=max(end - _RECENT, lowest))
    if len(found) == limit or end - _RECENT <= lowest:
        return found
    wanted, live = set(statuses or Status), f"{LIVE} AND {_ANY_PROJECT}"
    if Status.QUEUED in wanted:
        found += newest(f"{live} AND began_at IS NULL", _UNINDEXED_ID)
    if going := [status for status in _GOING_STATUSES if status in wanted]:
        found += newest(f"{live} AND began_at IS NOT NULL AND {has_status(going)}", _UNINDEXED_ID)
    for status in wanted.intersection(_ATTENTION_STATUSES):
        found += newest(f"{NEEDS_ATTENTION} AND status = '{status}'")
    if Status.DONE in wanted:
        found = sorted(set(found), reverse=True)
        start = found[limit - 1] if len(found) >= limit else lowest  # No older run is on the page.
        done, key = "status = 'done'", "id"
        if "flow" in filters:
            done += " AND ended_at IS NOT NULL"
        elif filters and end - start > _WALKED:
            statement = f"""SELECT count(*), max(id) FROM (SELECT id FROM giveway_runs
                WHERE {_UNINDEXED_ID} < ? AND {matches} AND {FINISHED} AND {_ANY_PROJECT}
                LIMIT {_MANY}) AS finished"""
            [(finished, highest)] = sql.rows(statement, (end, *params))
            if finished < _FEW:
                done, key = f"{done} AND {FINISHED} AND {_ANY_PROJECT}", _UNINDEXED_ID
            elif finished < _MANY:
                end = highest + 1
        found += newest(done, key, start)
    return sorted(set(found), reverse=True)[:limit]


def has_status(statuses: Sequence[Status]) -> str:
    """Return the condition that a run has one of these statuses. With none, every run fits."""
    names = ", ".join(f"'{Status(status)}'" for status in statuses)
    # No index has every status, and `|| ''` keeps the planner from trying one.
    return f"status || '' IN ({names})" if names else "1 = 1"


def oldest_live_id(sql: Sql) -> int:
    """Return the lowest id of a live run, or with none a higher one than any run has."""
    statement = f"SELECT min({_UNINDEXED_ID}) FROM giveway_runs WHERE {LIVE} AND {_ANY_PROJECT}"
    return int(scalar(sql, statement) or MAX_ID)


def going_ids(sql: Sql, project: str, queue: str, limit: int) -> list[int]:
    return select_ids(sql, f"{_GOING} ORDER BY began_at, id LIMIT ?", (project, queue, limit))


def queued_ids(sql: Sql, project: str, queue: str, limit: int, skip: int = 0) -> list[int]:
    # Without `began_at`, though it is null in all of them, PostgreSQL would sort the whole queue.
    source = f"{QUEUED} ORDER BY began_at, priority DESC, position, id LIMIT ? OFFSET ?"
    return select_ids(sql, source, (project, queue, limit, skip))


def ended_ids(sql: Sql, project: str, queue: str, since: float, limit: int) -> list[int]:
    source = f"{_ENDED_SINCE} ORDER BY ended_at DESC, id DESC LIMIT ?"
    return select_ids(sql, source, (project, queue, since, limit))


def live_ids_of_flow(sql: Sql, project: str, flow: str, limit: int, skip: int = 0) -> list[int]:
    """Return the going runs first, and then the queued ones in their order."""
    order = "began_at IS NULL, priority DESC, position, id"
    source = f"{_LIVE_OF_FLOW} ORDER BY {order} LIMIT ? OFFSET ?"
    return select_ids(sql, source, (project, flow, limit, skip))


def first_lenders(
    sql: Sql, project: str, queue: str, *, released: bool, limit: int
) -> dict[int, int | None]:
    """Return going runs that have or have not released their slot, each with its `lent_by`."""
    statement = f"SELECT id, lent_by FROM {_GOING} AND released = ? ORDER BY began_at LIMIT ?"
    return dict(sorted(sql.rows(statement, (project, queue, int(released), limit))))


def all_going(sql: Sql) -> list[BegunRun]:
    return select(sql, BegunRun, f"giveway_runs WHERE {LIVE} AND began_at IS NOT NULL")


def last_ended(sql: Sql, project: str, flow: str, limit: int) -> list[tuple[int, str, float]]:
    """Return the id, status and end of a flow's newest runs that have ended."""
    # With `flow = ?`, PostgreSQL may walk the primary key instead, through the whole backlog.
    statement = """SELECT id, status, ended_at FROM giveway_runs WHERE flow BETWEEN ? AND ?
        AND project = ? AND ended_at IS NOT NULL ORDER BY flow DESC, id DESC LIMIT ?"""
    return sql.rows(statement, (flow, flow, project, limit))


def count_ended(sql: Sql, project: str, queue: str, since: float, most: int | None = None) -> int:
    return count(sql, _ENDED_SINCE, (project, queue, since), most)


def count_needing_a_person(sql: Sql, most: int) -> int:
    return count(sql, f"giveway_runs WHERE {NEEDS_ATTENTION} AND status = 'needs_you'", (), most)


def live_counts(sql: Sql, by: Literal["queue", "flow"]) -> dict[tuple[str, str], LiveCount]:
    """Count the live runs of each project's queues or flows."""
    return {
        (project, name): counted
        for (project,) in sql.rows("SELECT name FROM giveway_projects")
        for name, counted in _count_live(sql, project, by).items()
    }


def count_live_of_flow(sql: Sql, project: str, flow: str) -> LiveCount:
    return _count_live(sql, project, "flow", flow).get(flow, LiveCount())


def _count_live(
    sql: Sql, project: str, by: Literal["queue", "flow"], flow: str | None = None
) -> dict[str, LiveCount]:
    """Count the runs, but take the lengths of long queues from what the scheduler has stored."""
    # The scheduler has not yet counted the runs in the inbox.
    in_inbox = f"""SELECT queue, flow, count(*) FROM giveway_runs
        WHERE id {sql.in_subquery("SELECT run_id FROM giveway_inbox")} AND project = ?
        GROUP BY 1, 2"""
    stored = "SELECT queue, flow, queued FROM giveway_backlogs WHERE project = ? ORDER BY queue"
    lengths = sql.rows(stored, (project,))
    long_queues = dict.fromkeys(queue for queue, _, _ in lengths)
    if long_queues:
        lengths += [row for row in sql.rows(in_inbox, (project,)) if row[0] in long_queues]
    ranges = queue_ranges.outside_backlogs(project, list(long_queues))
    if flow is not None:
        ranges = queue_ranges.within(queue_ranges.Range("flow = ?", (flow,)), ranges)
    rows = queue_ranges.rows(sql, f"{by}, count(began_at), count(*)", ranges, "GROUP BY 1")
    rows += [(queue if by == "queue" else its, 0, queued) for queue, its, queued in lengths]
    counts: dict[str, LiveCount] = {}
    for name, going, live in rows:
        before = counts.get(name, LiveCount())
        counts[name] = LiveCount(before.going + going, before.queued + live - going)
    return counts


def child_counts(sql: Sql, parent_ids: Iterable[int]) -> dict[int, dict[str, int]]:
    """Count the children of each run by their status."""
    statement = """SELECT parent_id, status, count(*) FROM giveway_runs
        WHERE parent_id IN ({ids}) GROUP BY parent_id, status"""
    counts: dict[int, dict[str, int]] = {}
    for parent_id, status, number in rows_for(sql, statement, parent_ids):
        counts.setdefault(parent_id, {})[status] = number
    return counts

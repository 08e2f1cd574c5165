"""What happened in a run: its attempts, events, steps and log.

Every page has its oldest item first. The `next` of a `last_` page leads to earlier items.
"""

from operator import itemgetter
from typing import Annotated, Any, Literal

import msgspec
from typing_extensions import TypedDict

from giveway.common.checks import MAX_ID
from giveway.common.outcomes import CALL, CLEANUP, SETUP, STEP, Failure, Outcome, Result
from giveway.common.state_values import READ_LABELS
from giveway.common.status import Status
from giveway.common.waits import WaitKind
from giveway.common.wording import shortened
from giveway.operations.views.paging import Page, cursor_number, page, parse_cursor
from giveway.operations.views.runs import row_of
from giveway.operations.views.shapes import (
    PAGE,
    Doc,
    TemplateData,
    Time,
    View,
    excerpt,
    stored_value,
    view_of,
)
from giveway.store import attempts as stored_attempts
from giveway.store import events as stored_events
from giveway.store import logs as stored_logs
from giveway.store import outcomes
from giveway.store.database import Sql


class Attempt(TypedDict):
    number: int
    kind: Literal["start", "automatic", "retry", "fresh", "from_step"]
    from_step: str | None
    queued_by: str | None
    status: Status
    version: str | None
    result: Any
    error: str | None
    stop_reason: str | None
    queued_at: Time
    began_at: Time | None
    ended_at: Time | None


class Event(TypedDict):
    seq: int
    at: Time
    run_id: int | None
    kind: str
    data: dict[str, Any]


class Step(TypedDict):
    seq: int
    name: str
    kind: str
    status: str
    attempt: int
    question: Annotated[str | None, Doc("What an `ask` asked.")]
    result: Any
    error: str | None
    started_at: Time
    ended_at: Time


class LogLine(TypedDict):
    cursor: Annotated[str, Doc("Reads on from after this line.")]
    at: Time
    step: str | None
    source: str
    text: str


last_seq = stored_events.last_seq


def attempts(sql: Sql, run_id: int, cursor: str | None = None, limit: int = PAGE) -> Page[Attempt]:
    """List a run's attempts. The last is the run as it is now."""
    row_of(sql, run_id)
    found = stored_attempts.after(sql, run_id, cursor_number(cursor), limit + 1)
    return page([_attempt(sql, run_id, it) for it in found], limit, itemgetter("number"), list)


def last_attempts(sql: Sql, run_id: int, limit: int) -> list[Attempt]:
    skipped = max(stored_attempts.count(sql, run_id) - limit, 0)
    return attempts(sql, run_id, str(skipped), limit)["items"]


def attempt_summaries(
    sql: Sql, run_id: int, around: int, limit: int, width: int
) -> list[TemplateData]:
    """Return the attempts nearest to a number. Each `result` is an `Excerpt`."""
    skipped = max(min(around + limit // 2, stored_attempts.count(sql, run_id)) - limit, 0)
    return [
        {
            **_attempt(sql, run_id, it._replace(result=None)),
            "result": excerpt(it.result, width),
            "error": it.error and shortened(it.error, width),
        }
        for it in stored_attempts.after(sql, run_id, skipped, limit, width + 1)
    ]


def events(
    sql: Sql, run_id: int | None, cursor: str | None = None, limit: int = PAGE
) -> Page[Event]:
    """List the events of one run, or of the whole database. An event's `seq` is a cursor too."""
    if run_id is not None:
        row_of(sql, run_id)
    found = stored_events.after(sql, cursor_number(cursor), limit + 1, run_id)
    return page([_event(it) for it in found], limit, itemgetter("seq"), list)


def last_events(sql: Sql, run_id: int, cursor: str | None, limit: int) -> Page[Event]:
    found = stored_events.before(sql, cursor_number(cursor, MAX_ID), limit + 1, run_id)
    return page([_event(it) for it in found], limit, itemgetter("seq"), reversed)


def steps(sql: Sql, run_id: int, cursor: str | None = None, limit: int = PAGE) -> Page[Step]:
    """List the steps, calls and waits that have an outcome, in the order of delivery."""
    row_of(sql, run_id)
    found = outcomes.after(sql, run_id, cursor_number(cursor), limit + 1)
    return page(found, limit, lambda outcome: outcome.seq, lambda shown: map(step_view, shown))


def last_steps(sql: Sql, run_id: int, cursor: str | None, limit: int, width: int) -> Page[View]:
    """List steps. One whose stored value is longer than `width` is `too_long`, and lacks it."""
    found = outcomes.before(sql, run_id, cursor_number(cursor, MAX_ID), limit + 1, width)
    views: list[View] = [{**step_view(outcome), "too_long": not outcome.value} for outcome in found]
    return page(views, limit, itemgetter("seq"), reversed)


def logs(sql: Sql, run_id: int, cursor: str | None = None, limit: int = PAGE) -> Page[LogLine]:
    row_of(sql, run_id)
    epoch, number = (0, 0) if cursor is None else parse_cursor(cursor, 2)
    found = stored_logs.after(sql, run_id, epoch, number, limit + 1)
    return page([view_of(LogLine, it) for it in found], limit, itemgetter("cursor"), list)


def last_logs(sql: Sql, run_id: int, cursor: str | None, limit: int, width: int) -> Page[LogLine]:
    epoch, number = (MAX_ID, 0) if cursor is None else parse_cursor(cursor, 2)
    found = stored_logs.before(sql, run_id, epoch, number, limit + 1, width)
    return page([view_of(LogLine, it) for it in found], limit, itemgetter("cursor"), reversed)


def _attempt(sql: Sql, run_id: int, attempt: stored_attempts.Attempt) -> Attempt:
    cause = stored_attempts.cause(sql, run_id, attempt.number)
    return view_of(
        Attempt,
        attempt,
        kind=str(cause.retry_kind),
        from_step=cause.retry_step,
        queued_by=cause.retried_by,
        queued_at=cause.retried_at,
        status=Status(attempt.status),
        result=stored_value(attempt.result),
    )


def _event(event: stored_events.Event) -> Event:
    return view_of(Event, event, data=stored_value(event.data))


def _is_state_read(outcome: Outcome) -> bool:
    # In a cleanup, calls and steps are of one kind. Only a step's digest has a count.
    is_call = outcome.kind == CALL or (outcome.kind == CLEANUP and "#" not in outcome.digest)
    return is_call and outcome.name.startswith(READ_LABELS)


def step_view(outcome: Outcome) -> Step:
    result, error, question = None, None, None
    kind = STEP if outcome.kind == SETUP else outcome.kind
    if outcome.value and kind in (STEP, CLEANUP, CALL) and outcome.status is not Result.DONE:
        failure = msgspec.json.decode(outcome.value, type=Failure)
        error = f"{failure.name}: {failure.message}\n\n{failure.traceback}".rstrip()
    elif outcome.value:
        result = stored_value(outcome.value)
    if result is not None and outcome.kind == WaitKind.RUNS:
        result = [{"run_id": run_id, "status": status} for run_id, _, status, *_ in result]
    elif result is not None and outcome.kind == WaitKind.SIGNAL:
        result = {
            "signal": result["name"],
            "value": stored_value(result["value"]),
            "by": result["by"],
        }
    elif result is not None and outcome.kind == WaitKind.ASK:
        question = result.pop("question", None)
        result = result | {"value": stored_value(result["value"])} if result else None
    elif result is not None and _is_state_read(outcome):
        result = {name: stored_value(stored) for name, stored in result.items()}
    return view_of(Step, outcome, kind=kind, question=question, result=result, error=error)

"""Subscribers, with the events that they have yet to hear or have failed on."""

from collections.abc import Iterable
from typing import Annotated

from typing_extensions import TypedDict

from giveway.common.checks import MAX_ID
from giveway.operations.views import projects
from giveway.operations.views.paging import Page, cursor_number, page
from giveway.operations.views.shapes import PAGE, Doc, TemplateData, Time, view_of
from giveway.store import events, failed_deliveries, subscribers
from giveway.store.database import Sql

_COUNTED = 5_000  # A summary counts what is unheard among this many events.
_ERROR = 4_000  # characters


class FailedDelivery(TypedDict):
    event: Annotated[int, Doc("The event's `seq`.")]
    run_id: int | None
    kind: str
    failed_at: Time
    error: str
    due: Annotated[bool, Doc("Whether it is about to be delivered again.")]


class Subscriber(TypedDict):
    project: str
    name: str
    kinds: list[str]
    has_worker: Annotated[bool, Doc("Whether a live worker declares it.")]
    unheard_count: int
    failed_count: int
    failed: Annotated[list[FailedDelivery], Doc(f"The latest {PAGE}.")]


def every(sql: Sql, project: str | None, live_workers: Iterable[str]) -> Page[Subscriber]:
    views = [
        view_of(
            Subscriber,
            it,
            has_worker=has_worker,
            unheard_count=subscribers.count_unheard(sql, it),
            failed_count=failed_deliveries.count(sql, it.key),
            failed=_failed(failed_deliveries.latest(sql, it.key, PAGE)),
        )
        for it, has_worker in _listed(sql, project, live_workers)
    ]
    return {"items": views, "next": None}


def summaries(
    sql: Sql,
    project: str | None,
    full_name: str | None,
    live_workers: Iterable[str],
    cursor: str | None,
    limit: int,
) -> list[TemplateData]:
    """Return all subscribers or one, each with a page of its failed events, at a bounded cost."""
    before, last, found = cursor_number(cursor, MAX_ID), events.last_seq(sql), []
    for it, has_worker in _listed(sql, project, live_workers):
        if full_name in (None, it.full_name):
            failed = failed_deliveries.latest(sql, it.key, limit + 1, before, _ERROR)
            counts = {
                "unheard_count": subscribers.count_unheard_among(sql, it, _COUNTED),
                "may_have_more": last - it.delivered > _COUNTED,
                "failed_count": failed_deliveries.count(sql, it.key),
                "failed": page(failed, limit, lambda row: row.seq, _failed),
            }
            found.append(
                it._asdict() | counts | {"full_name": it.full_name, "has_worker": has_worker}
            )
    return found


def _listed(
    sql: Sql, project: str | None, live_workers: Iterable[str]
) -> list[tuple[subscribers.Subscriber, bool]]:
    """Return the subscribers, and whether a live worker declares each."""
    name, declared = projects.filter_name(sql, project), subscribers.declared_by(sql)
    in_use = {key for worker_id in live_workers for key in declared.get(worker_id, ())}
    return [(it, it.key in in_use) for it in subscribers.every(sql) if name in (None, it.project)]


def _failed(rows: list[failed_deliveries.FailedDelivery]) -> list[FailedDelivery]:
    return [view_of(FailedDelivery, it, event=it.seq, due=bool(it.due)) for it in rows]

"""Listing subscribers, delivering again or discarding their failed events, and dropping them."""

from collections.abc import Sequence

from giveway.common import checks
from giveway.common.checks import checked_id
from giveway.common.commands import DiscardDeliveries, DropSubscriber, Redeliver
from giveway.operations import workers
from giveway.operations.context import Context
from giveway.operations.views import subscribers as views
from giveway.operations.views.paging import Page
from giveway.store import events, failed_deliveries, subscribers
from giveway.store.database import Sql


def every(context: Context, project: str | None) -> Page[views.Subscriber]:
    """List the subscribers, each with its count of undelivered events and its latest failures."""
    live = [worker["id"] for worker in workers.every(context)]
    return context.read(views.every, project, live)


def redeliver(context: Context, project: str, name: str, event: object = None) -> int:
    """Have one failed event delivered again, or all of them. Return how many."""
    return int(context.send(Redeliver(project, _name(name), _seq(event))))


def discard(context: Context, project: str, name: str, event: object = None) -> int:
    """Give up on one failed event, or on all of them. Return how many."""
    return int(context.send(DiscardDeliveries(project, _name(name), _seq(event))))


def drop(context: Context, project: str, name: str) -> str:
    """Forget a subscriber that no live worker declares, and return its full name."""
    return str(context.send(DropSubscriber(project, _name(name))))


def has_undelivered(sql: Sql, key: str, project: str, kinds: Sequence[str]) -> bool:
    unheard = events.of_kinds(sql, kinds, project, subscribers.cursors(sql)[key].delivered, 1)
    return bool(unheard or failed_deliveries.due(sql, key, 1))


def _name(name: object) -> str:
    return checks.text("A subscriber's name", name)


def _seq(event: object) -> int | None:
    return None if event is None else checked_id("event", event)

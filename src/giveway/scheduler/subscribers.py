"""Commands on subscribers: their places, their failed deliveries, and dropping one."""

from collections.abc import Callable

from giveway.common.commands import (
    Delivered,
    DeliveryEnded,
    DiscardDeliveries,
    DropSubscriber,
    Redeliver,
)
from giveway.common.errors import InvalidInput, NotFound, Refused, unknown
from giveway.scheduler.unit_of_work import UnitOfWork
from giveway.store import failed_deliveries, subscribers
from giveway.store.database import Sql


def note_declared(uow: UnitOfWork, worker_id: str, names: list[str]) -> None:
    """Store which subscribers a worker has, and forget those of the workers that have left."""
    stored = subscribers.declared_by(uow.sql)
    for gone in stored.keys() - uow.state.workers.keys() - {worker_id}:
        subscribers.set_declared(uow.sql, gone, ())
    if stored.get(worker_id, set()) != set(names):
        subscribers.set_declared(uow.sql, worker_id, set(names))


def advance(uow: UnitOfWork, command: Delivered) -> int | None:
    place = subscribers.cursors(uow.sql).get(command.subscriber)
    if place is None:
        return None  # It was dropped while a worker was finishing a call to it.
    caller = uow.state.workers.get(place.worker or "")
    if caller is not None and caller.id != command.worker_id:
        return None
    delivered = max(place.delivered, command.up_to)
    worker_id = None if command.releases else command.worker_id
    cursor = subscribers.Cursor(delivered, worker_id, command.paces or place.paces)
    subscribers.save(uow.sql, command.subscriber, cursor)
    return delivered


def end_delivery(uow: UnitOfWork, command: DeliveryEnded) -> None:
    sql, name = uow.sql, command.subscriber
    if command.error is None:
        failed_deliveries.remove(sql, name, command.seq)
    elif name in subscribers.cursors(sql):
        failed_deliveries.save(sql, name, command.seq, uow.state.now, command.error)


def redeliver(uow: UnitOfWork, command: Redeliver) -> int:
    return _change_failed(uow, command, failed_deliveries.make_due)


def discard(uow: UnitOfWork, command: DiscardDeliveries) -> int:
    return _change_failed(uow, command, failed_deliveries.remove)


def drop(uow: UnitOfWork, command: DropSubscriber) -> str:
    declared = subscribers.declared_by(uow.sql)
    in_use = {key for worker_id in uow.state.workers for key in declared.get(worker_id, ())}
    unused = [it for it in _named(uow, command.project, command.name) if it.key not in in_use]
    if not unused:
        raise Refused(
            f"A live worker declares subscriber {command.name!r}. Remove it from the code first."
        )
    if len(unused) > 1:
        names = ", ".join(repr(it.full_name) for it in unused)
        raise InvalidInput(f"Several subscribers are named {command.name!r}. Name one of {names}.")
    subscribers.remove(uow.sql, unused[0].key)
    return unused[0].full_name


def _change_failed(
    uow: UnitOfWork,
    command: Redeliver | DiscardDeliveries,
    change: Callable[[Sql, str, int | None], None],
) -> int:
    count = 0
    for subscriber in _named(uow, command.project, command.name):
        count += failed_deliveries.count(uow.sql, subscriber.key, command.seq)
        change(uow.sql, subscriber.key, command.seq)
    if command.seq is not None and not count:
        raise NotFound(f"Subscriber {command.name!r} has no failed event {command.seq}.")
    return count


def _named(uow: UnitOfWork, project: str, name: str) -> list[subscribers.Subscriber]:
    uow.project(project)
    own = [it for it in subscribers.every(uow.sql) if it.project == project]
    if found := [it for it in own if name in (it.name, it.full_name)]:
        return found
    raise unknown("subscriber", name, {it.name for it in own})

"""Listing subscribers, delivering their failed events again, and dropping them."""

from giveway.common import checks
from giveway.common.commands import DropSubscriber, Redeliver, Workers
from giveway.operations.client import Client
from giveway.operations.views import projects
from giveway.operations.views.shapes import PAGE, View, checked_id, moment
from giveway.store import failed_deliveries, subscribers
from giveway.store.database import Sql


def every(client: Client, project: str | None) -> View:
    """Each with the number of events that it has yet to hear, and its latest failed ones."""
    live = [worker["id"] for worker in client.send(Workers())]
    with client.reading() as sql:
        name = None if project is None else projects.find(sql, project).name
        declared = subscribers.declared_by(sql)
        in_use = {key for worker_id in live for key in declared.get(worker_id, ())}
        shown = [it for it in subscribers.every(sql) if name in (None, it.project)]
        return {"items": [_view(sql, it, it.key in in_use) for it in shown], "next": None}


def redeliver_command(project: str, name: object, event: object) -> Redeliver:
    seq = None if event is None else checked_id("event", event)
    return Redeliver(project, checks.text("A subscriber's name", name), seq)


def drop_command(project: str, name: object) -> DropSubscriber:
    return DropSubscriber(project, checks.text("A subscriber's name", name))


def _view(sql: Sql, subscriber: subscribers.Subscriber, has_worker: bool) -> View:
    failed = failed_deliveries.latest(sql, subscriber.key, PAGE)
    return {
        "project": subscriber.project,
        "name": subscriber.name,
        "kinds": subscriber.kinds,
        "has_worker": has_worker,
        "unheard_count": subscribers.count_unheard(sql, subscriber),
        "failed_count": failed_deliveries.count(sql, subscriber.key),
        "failed": [
            {
                "event": seq,
                "run_id": run_id,
                "kind": kind,
                "failed_at": moment(at),
                "error": error,
                "due": bool(due),
            }
            for seq, run_id, kind, at, error, due in failed
        ],
    }

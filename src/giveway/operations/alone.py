"""Carrying out a command while no scheduler is alive."""

import time
from typing import Any

import msgspec

from giveway.common.commands import Start
from giveway.common.status import OnBusy
from giveway.common.wire import Reply, Request
from giveway.kernel import starts
from giveway.kernel.state import State
from giveway.store import inbox, receipts, runs
from giveway.store.database import Database, Sql
from giveway.store.rendezvous import Rendezvous


def carry_out(db: Database, rendezvous: Rendezvous, request: Request) -> Reply | None:
    """None if another process is the scheduler after all, or is about to be."""
    command = request.body
    if isinstance(command, Start) and is_plain(command):
        with db.writing() as sql:
            receipt = receipts.find(sql, request.client, request.seq) if request.resent else None
            return Reply(request.seq, receipt[0] if receipt else post(sql, command))
    lock = rendezvous.scheduler_lock()
    if not lock.acquire():
        return None
    try:
        return _as_scheduler(db, rendezvous, request)
    finally:
        lock.release()


def is_plain(start: Start) -> bool:
    """It touches no other run, so it needs no kernel, however long the backlog."""
    return start.flow.on_busy is OnBusy.QUEUE and not start.force_removal


def post(sql: Sql, start: Start) -> list[int]:
    """Store the runs, and leave them in the inbox for the next scheduler."""
    spec, once = start.flow, start.idempotency_key
    if once is not None and (
        earlier := runs.with_idempotency_key(sql, spec.project, spec.name, once)
    ):
        return [earlier]
    state = State()
    state.now = time.time()
    origins = {}
    for run_id, params in enumerate(start.params, runs.last_id(sql) + 1):
        key = spec.key_for(params)
        run = starts.new_run(state, run_id, spec, key, start.queue, start.priority, start.delay)
        origins[run] = runs.Origin.of(start, params)
    runs.save(sql, origins, origins, state.now)
    inbox.add(sql, (run.id for run in origins))
    return [run.id for run in origins]


def _as_scheduler(db: Database, rendezvous: Rendezvous, request: Request) -> Reply:
    from giveway.scheduler.peer import Peer
    from giveway.scheduler.scheduler import Scheduler

    peer = Peer()
    if not request.resent:
        request = Request(request.seq, request.body)  # no answer can be lost, so no receipt
    Scheduler(db, rendezvous.worker_is_alive).process([(peer, request)], time.time())
    reply: Any = peer.outbox[0]
    # In the shape that it would have had over the socket.
    return Reply(
        reply.seq, msgspec.msgpack.decode(msgspec.msgpack.encode(reply.value)), reply.error
    )

"""Standing for election as the scheduler, and running a worker in this process."""

import socket
import threading
import time
from collections.abc import Iterable
from typing import Any

from giveway.common.catalog import Catalog
from giveway.operations.client import Client
from giveway.scheduler.scheduler import Scheduler
from giveway.scheduler.server import Server
from giveway.workers.code import FlowCode
from giveway.workers.worker import Worker

_RECONNECT_POLL = 0.01  # seconds


class Candidate:
    """Runs the scheduler on a thread of this process for as long as it holds the lock."""

    def __init__(self, client: Client, *, yields_to_supervisors: bool) -> None:
        self._client = client
        self._yields = yields_to_supervisors
        self._guard = threading.Lock()
        self._term: tuple[Server, threading.Thread] | None = None
        self._withdrawn = False

    @property
    def is_scheduler(self) -> bool:
        return self._term is not None and self._term[1].is_alive()

    def stand(self, *, wait: bool = False) -> bool:
        """Answers whether this process has just become the scheduler."""
        db, rendezvous = self._client.db, self._client.rendezvous
        lock = rendezvous.scheduler_lock()
        if self._should_yield() or not lock.acquire(wait=wait):
            return False

        def serve() -> None:
            try:
                server.serve(self._should_yield)
            finally:
                lock.release()

        with self._guard:
            if self._withdrawn:
                lock.release()
                return False
            scheduler = Scheduler(db, rendezvous.worker_is_alive, rendezvous.bury)
            try:
                server = Server(scheduler, rendezvous.listen())
            except BaseException:
                lock.release()  # or nobody else could ever be elected
                raise
            self._term = (
                server,
                threading.Thread(target=serve, name="giveway-scheduler", daemon=True),
            )
            self._term[1].start()
        return True

    def await_end_of_term(self) -> None:
        if self._term is not None:
            self._term[1].join()

    def withdraw(self) -> None:
        with self._guard:
            self._withdrawn = True
            if self._term is not None:
                self._term[0].stop()
        self.await_end_of_term()

    def _should_yield(self) -> bool:
        # Users' code on another thread of the scheduler's process makes every hand-off slow.
        return self._yields and self._client.rendezvous.supervisors_lock().is_held()


def start_worker(
    client: Client,
    flows: Iterable[FlowCode],
    catalog: Catalog,
    *,
    schedules: bool = True,
    **options: Any,
) -> Worker:
    """With `schedules`, this process is the scheduler whenever no other is. See `Worker`."""
    candidate = Candidate(client, yields_to_supervisors=True)

    def connect() -> socket.socket | None:
        sock = client.rendezvous.connect()
        if sock is None and not (schedules and candidate.stand()):
            time.sleep(_RECONNECT_POLL)
        return sock

    worker = Worker(client.db, client.rendezvous, connect, **options)
    worker.closing.callback(candidate.withdraw)
    worker.start(flows, catalog)
    return worker

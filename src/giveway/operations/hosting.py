"""Standing for election as the scheduler, and running a worker in this process."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from giveway.common.catalog import Catalog
from giveway.common.errors import StorageError
from giveway.operations import upkeep
from giveway.operations.client import Client
from giveway.scheduler.scheduler import Scheduler
from giveway.scheduler.server import Server
from giveway.store.database import Deposed
from giveway.workers.code import FlowCode
from giveway.workers.worker import Worker

log = logging.getLogger("giveway")

_OUTAGE_POLL = 1.0  # seconds


class Candidate:
    """Runs the scheduler on a thread of this process for as long as it holds the lock."""

    def __init__(
        self,
        client: Client,
        *,
        yields_to_supervisors: bool,
        scheduler: Callable[..., Scheduler] = Scheduler,
    ) -> None:
        self._new_scheduler = scheduler
        self._client = client
        self._yields = yields_to_supervisors
        self._guard = threading.Lock()
        self._term: tuple[Server, threading.Thread] | None = None
        self._withdrawn = False

    def stand(self, *, wait: bool = False) -> bool:
        """Answers whether this process has just become the scheduler."""
        db, rendezvous = self._client.db, self._client.rendezvous
        term = None if self._should_yield() else rendezvous.elect(wait=wait)
        if term is None:
            return False

        def serve() -> None:
            over = threading.Event()
            threading.Thread(target=upkeep.prune_as_set, args=(db, over), daemon=True).start()
            try:
                server.serve(self._should_yield)
            except (Deposed, StorageError) as cause:
                log.warning("This process is no longer the scheduler: %s", cause)
            finally:
                over.set()
                term.release()

        with self._guard, ExitStack() as undo:
            undo.callback(term.release)
            if self._withdrawn:
                return False
            scheduler = self._new_scheduler(
                term.db, rendezvous.worker_is_alive, rendezvous.folder.bury
            )
            server = Server(scheduler, term.listen())
            thread = threading.Thread(target=serve, name="giveway-scheduler", daemon=True)
            thread.start()
            self._term = server, thread
            undo.pop_all()
        return True

    def stand_for_ever(self) -> None:
        """Until it withdraws."""
        said = None
        while not self._withdrawn:
            try:
                has_won, said = self.stand(wait=True), None
                if has_won:
                    self.await_end_of_term()
                    time.sleep(self._client.rendezvous.poll)
            except StorageError as error:
                if str(error) != said:
                    log.warning("%s", said := str(error))
                time.sleep(_OUTAGE_POLL)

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
        return self._yields and self._client.rendezvous.has_supervisor()


def start_worker(
    client: Client,
    flows: Iterable[FlowCode],
    catalog: Catalog,
    *,
    schedules: bool = True,
    scheduler: Callable[..., Scheduler] = Scheduler,
    **options: Any,
) -> Worker:
    """With `schedules`, this process is the scheduler whenever no other is. See `Worker`."""
    candidate = Candidate(client, yields_to_supervisors=True, scheduler=scheduler)

    def connect() -> socket.socket | None:
        sock = client.rendezvous.connect()
        if sock is None and not (schedules and candidate.stand()):
            time.sleep(client.rendezvous.poll)
        return sock

    worker = Worker(client.db, client.rendezvous, connect, **options)
    worker.closing.callback(candidate.withdraw)
    worker.start(flows, catalog)
    return worker

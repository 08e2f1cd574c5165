"""The workers that are connected, and squaring each one's runs with the store's."""

from collections.abc import Callable

import msgspec

from giveway.common import reports
from giveway.common.wire import Forget
from giveway.kernel import pauses, workforce
from giveway.kernel.model import Worker
from giveway.kernel.state import Order, State
from giveway.scheduler import settings
from giveway.scheduler.ledger import Ledger
from giveway.scheduler.peer import Peer


class Roster:
    """Outlasts a failed transaction, as the connections do, so it changes only on a commit."""

    def __init__(self, is_alive: Callable[[str], bool], bury: Callable[[str], None]) -> None:
        self._is_alive, self._bury = is_alive, bury
        self._hellos: dict[Peer, reports.Hello] = {}
        self._staged: dict[Peer, reports.Hello | None] = {}
        self.peers: dict[str, Peer] = {}

    def rejoin(self, state: State) -> None:
        """Put the connected workers into a kernel that was just rebuilt."""
        self._staged.clear()
        for hello in self._hellos.values():
            workforce.join(state, _worker(hello))

    def commit(self) -> None:
        while self._staged:
            peer, hello = self._staged.popitem()
            if hello is not None:
                self._hellos[peer] = hello
            else:
                self._hellos.pop(peer, None)
            self.peers = {hello.worker_id: peer for peer, hello in self._hellos.items()}

    def has_absent(self, state: State) -> bool:
        return not state.workers.keys() <= self.peers.keys()

    def lose_the_dead(self, state: State) -> None:
        """Of the workers that had runs under an earlier scheduler, and have not come back."""
        for worker in list(state.workers.values()):
            if worker.id not in self.peers and not self._is_alive(worker.id):
                workforce.lose(state, worker)

    def take(self, ledger: Ledger, peer: Peer, report: reports.Report) -> None:
        state = ledger.state
        if isinstance(report, reports.Hello):
            self._join(ledger, peer, report)
            _square(ledger, state.workers[report.worker_id], report.held)
            return
        hello = self._staged.get(peer, self._hellos.get(peer))
        if hello is None:
            return
        if isinstance(report, reports.Offer):
            self._join(ledger, peer, msgspec.structs.replace(hello, catalog=report.catalog))
        elif isinstance(report, reports.Drain):
            self._staged[peer] = msgspec.structs.replace(hello, draining=True)
            workforce.drain(state, state.workers[hello.worker_id])
        elif isinstance(report, reports.Gone):
            self._staged[peer] = None
            workforce.lose(state, state.workers[hello.worker_id])
            self._bury(hello.worker_id)

    def _join(self, ledger: Ledger, peer: Peer, hello: reports.Hello) -> None:
        self._staged[peer] = hello
        settings.take_in(ledger, hello.catalog)
        if hello.escorts is None and not hello.draining:
            ledger.timetable.declare(ledger.sql, hello.catalog, ledger.state.now)
        workforce.join(ledger.state, _worker(hello))


def _worker(hello: reports.Hello) -> Worker:
    return Worker(
        id=hello.worker_id,
        flows={(spec.project, spec.name): spec.version for spec in hello.catalog.flows},
        queues=None if hello.queues is None else set(hello.queues),
        escorts=hello.escorts,
        taking=not hello.draining,
    )


def _square(ledger: Ledger, worker: Worker, held: dict[int, int]) -> None:
    """Repeat whatever the worker may have missed while it had no scheduler."""
    state = ledger.state
    for run in worker.runs:
        pauses.tell(state, Order.LOOK if held.get(run.id) == run.epoch else Order.EXECUTE, run)
        if run.ending is not None:
            pauses.tell(state, Order.HALT, run)
    for run_id in held:
        known = state.runs.get(run_id)
        if known is None or known.worker_id != worker.id or (known.ending and not known.executing):
            ledger.orders.append((worker.id, Forget(run_id)))

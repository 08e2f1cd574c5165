"""The workers that are connected, and reconciling each one's runs with the store's."""

from collections.abc import Callable, Iterable

import msgspec

from giveway.common import reports
from giveway.common.catalog import Catalog
from giveway.common.wire import PROTOCOL, EvictRun
from giveway.kernel import pauses, workers
from giveway.kernel.model import Worker
from giveway.kernel.state import Order, State
from giveway.scheduler import retiring, settings, subscribers
from giveway.scheduler.peer import Peer
from giveway.scheduler.unit_of_work import UnitOfWork


class ConnectedWorkers:
    """The connected workers. They outlast a failed transaction, so only a commit changes them."""

    def __init__(
        self,
        is_alive: Callable[[str], bool],
        kill_processes: Callable[[str], None],
        recent: Callable[[], Iterable[str]],
    ) -> None:
        self._is_alive, self._kill_processes, self._recent = is_alive, kill_processes, recent
        self._expected: set[str] = set()  # These may be alive, and are not connected.
        self._hellos: dict[Peer, reports.Hello] = {}  # These include the open transaction's.
        self._committed: dict[Peer, reports.Hello] = {}
        self._runners: dict[Peer, list[reports.RunnerInfo]] = {}  # No rollback affects these.
        self.peers: dict[str, Peer] = {}

    def rejoin(self, state: State) -> None:
        """Put the connected workers into a kernel that was just rebuilt."""
        self._hellos = dict(self._committed)
        self._expected = set(self._recent())
        for peer, hello in self._hellos.items():
            workers.join(state, _worker(hello, self._runners.get(peer, [])))

    def commit(self) -> None:
        if self._hellos != self._committed:
            self._committed = dict(self._hellos)
            self._runners = {peer: self._runners.get(peer, []) for peer in self._hellos}
            self.peers = {hello.worker_id: peer for peer, hello in self._hellos.items()}

    def expects_workers(self) -> bool:
        """Return whether any worker is alive and not connected, as after an election."""
        if self._expected:
            self._expected = set(filter(self._is_alive, self._expected - self.peers.keys()))
        return bool(self._expected)

    def has_absent(self, state: State) -> bool:
        return not state.workers.keys() <= self.peers.keys()

    def remove_dead(self, state: State) -> None:
        """Remove the workers that are neither connected nor alive."""
        # One that has said hello earlier in this transaction is connected too.
        connected = self.peers.keys() | {said.worker_id for said in self._hellos.values()}
        for worker in list(state.workers.values()):
            if worker.id not in connected and not self._is_alive(worker.id):
                self._lose(state, worker)

    def handle(self, uow: UnitOfWork, peer: Peer, report: reports.Report) -> int | None:
        """Handle a report about a worker. For a hello, return the scheduler's protocol."""
        state = uow.state
        if isinstance(report, reports.Hello):
            for earlier, said in list(self._hellos.items()):
                if said.worker_id == report.worker_id:
                    del self._hellos[earlier]
            self._join(uow, peer, report)
            _reconcile_runs(uow, state.workers[report.worker_id], report.held)
            return PROTOCOL
        hello = self._hellos.get(peer)
        if hello is None:
            return None
        if isinstance(report, reports.Runners):
            state.workers[hello.worker_id].runners = self._runners[peer] = report.runners
            return None
        if isinstance(report, reports.CatalogChanged):
            self._join(uow, peer, msgspec.structs.replace(hello, catalog=report.catalog))
            if _is_permanent(hello):
                retiring.review(uow, self._permanent_catalogs(), hello.catalog)
        elif isinstance(report, reports.Drain):
            self._hellos[peer] = msgspec.structs.replace(hello, draining=True)
            workers.drain(state, state.workers[hello.worker_id])
        else:
            del self._hellos[peer]
            worker = state.workers[hello.worker_id]
            # Only its death frees its runs: a worker that is merely disconnected still executes.
            if isinstance(report, reports.Disconnected) and self._is_alive(worker.id):
                workers.disconnect(state, worker)
                self._expected = set(self._recent())
            else:
                self._lose(state, worker)
        if _is_permanent(hello) and not isinstance(report, reports.CatalogChanged):
            self._redeclare_remaining(uow)
        return None

    def _redeclare_remaining(self, uow: UnitOfWork) -> None:
        """Go back to what the other workers declare, when one leaves whose code may differ."""
        permanent = self._permanent_catalogs()
        specs = {(spec.project, spec.name): spec for its in permanent for spec in its.flows}
        newest = {(spec.project, spec.name): its for its in permanent for spec in its.flows}
        schedules = [
            s for its in permanent for s in its.schedules if newest.get((s.project, s.flow)) is its
        ]
        queues = {(queue.project, queue.name): queue for its in permanent for queue in its.queues}
        catalog = Catalog(list(specs.values()), list(queues.values()), schedules=schedules)
        settings.save_changes(uow, catalog, overrules=False)
        uow.timetable.declare(uow.sql, catalog, uow.state.now)
        retiring.review(uow, permanent)

    def _permanent_catalogs(self) -> list[Catalog]:
        return [hello.catalog for hello in self._hellos.values() if _is_permanent(hello)]

    def _lose(self, state: State, worker: Worker) -> None:
        self._kill_processes(worker.id)
        workers.lose(state, worker)

    def _join(self, uow: UnitOfWork, peer: Peer, hello: reports.Hello) -> None:
        self._hellos[peer] = hello
        if _is_permanent(hello):
            settings.declare_for_worker(uow, hello.catalog, hello.worker_id)
            uow.timetable.declare(uow.sql, hello.catalog, uow.state.now)
            retiring.review(uow, self._permanent_catalogs())
        else:
            # One that came for a single run, or is leaving, yields to those that stay.
            permanent = self._permanent_catalogs()
            flows = {(spec.project, spec.name) for its in permanent for spec in its.flows}
            queues = {(queue.project, queue.name) for its in permanent for queue in its.queues}
            settings.declare_for_worker(uow, settings.without(hello.catalog, flows, queues))
        subscribers.note_declared(uow, hello.worker_id, hello.catalog.subscribers)
        workers.join(uow.state, _worker(hello, self._runners.get(peer, [])))


def _is_permanent(hello: reports.Hello) -> bool:
    return hello.only_for_run is None and not hello.draining


def _worker(hello: reports.Hello, runners: list[reports.RunnerInfo]) -> Worker:
    return Worker(
        id=hello.worker_id,
        flows={(spec.project, spec.name): spec.version for spec in hello.catalog.flows},
        older=frozenset(hello.catalog.older),
        runners=runners,
        queues=None if hello.queues is None else set(hello.queues),
        only_for_run=hello.only_for_run,
        accepting=not hello.draining,
    )


def _reconcile_runs(uow: UnitOfWork, worker: Worker, held: dict[int, int]) -> None:
    """Repeat whatever the worker may have missed while it had no scheduler."""
    state = uow.state
    for run in worker.runs:
        has_it = held.get(run.id) == run.epoch
        pauses.send_order(state, Order.OUTCOME_READY if has_it else Order.EXECUTE, run)
        if run.ending is not None and run.cleanup_until is None:
            pauses.send_order(state, Order.STOP, run)
    for run_id in held:
        known = state.runs.get(run_id)
        is_lost = known is None or known.worker_id != worker.id or known.workers_lost > 0
        if known is None or ((is_lost or known.ending) and known not in worker.runs):
            uow.orders.append((worker.id, EvictRun(run_id)))

"""A batch of requests, from the write lock to the answers. It knows nothing of sockets."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from giveway.common import reports
from giveway.common.commands import Query, Refuse, Watch
from giveway.common.errors import GivewayError, StorageError
from giveway.common.wire import Reply, Request
from giveway.kernel import passes, waits
from giveway.scheduler import handlers, run_reports, starting
from giveway.scheduler.ledger import Ledger, Undo
from giveway.scheduler.peer import Peer
from giveway.scheduler.roster import Roster
from giveway.scheduler.watchers import Watcher, Watchers
from giveway.store import inbox, receipts
from giveway.store.database import Database, Deposed, Sql

log = logging.getLogger("giveway")

Batch = list[tuple[Peer, Request]]

_RETRY_AFTER = 0.5  # seconds, while the database cannot be written
_ABSENT_POLL = 0.05  # seconds between looks at workers that have yet to reconnect
# Nobody waits for the answer to these, so it goes along with the next message to that worker.
_UNHURRIED = (reports.Finish, reports.HandBack, reports.Wake)


class _Poisoned(Exception):
    def __init__(self, request: Request, error: GivewayError) -> None:
        self.request, self.error = request, error


class Scheduler:
    def __init__(
        self,
        db: Database,
        worker_is_alive: Callable[[str], bool],
        bury_worker: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._db = db
        self._roster = Roster(worker_is_alive, bury_worker)
        self._watchers = Watchers()
        self._left: list[int] = []  # clients whose receipts can go
        self._unwritten: Batch = []  # workers' reports that a failed commit has held up
        self._complaint = ""
        self.ledger: Ledger | None = None

    def process(self, batch: Batch, now: float) -> Iterable[Peer]:
        """Fill the peers' outboxes, and answer those that should be sent now."""
        if len(batch) == 1 and self._watch_at_once(*batch[0]):
            return ()
        whole, self._unwritten = self._unwritten + batch, []
        batch = list(whole)
        refused: list[tuple[Peer, Reply]] = []
        while True:
            try:
                with self._db.writing() as sql:
                    try:
                        answers = self._carry_out(sql, batch, now)
                    except msgspec.DecodeError as error:
                        raise StorageError(
                            f"{self._db.name} is damaged: a live run or a flow cannot be read "
                            f"({error}). Restore it from a backup."
                        ) from None
                self._complaint = ""
                return self._publish(answers, refused)
            except _Poisoned as poisoned:
                self.ledger = None
                refused += _set_aside(batch, poisoned)
            except StorageError as error:
                if str(error) != self._complaint:  # it is tried twice a second
                    log.error("%s", error)
                self._complaint = str(error)
                self.ledger = None
                # A worker gets no reply now, as that would settle its earlier reports too.
                self._unwritten = [
                    item for item in whole if isinstance(item[1].body, reports.Report)
                ]
                asked = [item for item in whole if not isinstance(item[1].body, reports.Report)]
                return _post([(peer, _refusal(request, error)) for peer, request in asked], {})
            except Deposed:
                raise
            except Exception as error:
                self.ledger = None
                if not batch:
                    raise
                return {**dict.fromkeys(self._one_by_one(batch, now, error)), **_post(refused, {})}

    def _watch_at_once(self, peer: Peer, request: Request) -> bool:
        """Waiting for live runs needs no transaction, which their ends would have to wait for."""
        watch, ledger = request.body, self.ledger
        if type(watch) is not Watch or ledger is None or self._unwritten:
            return False
        if not (watch.run_ids and all(run_id in ledger.state.runs for run_id in watch.run_ids)):
            return False
        peer.client = request.client
        self._watchers.add(peer, request.seq, Watcher(ledger, watch))
        return True

    def _one_by_one(self, batch: Batch, now: float, error: Exception) -> list[Peer]:
        """The writing failed on what some request brought. Find which, and let the others by."""
        if len(batch) > 1:
            return [peer for item in batch for peer in self.process([item], now)]
        peer, request = batch[0]
        peer.outbox.append(_refusal(request, _our_fault(request, error)))
        return [peer]

    def part_with(self, peer: Peer) -> Batch:
        """The peer's connection has closed. Answers what the next batch must do about that."""
        self._watchers.drop(peer)
        if peer.client:
            self._left.append(peer.client)
            return []
        return [(peer, Request(0, reports.HungUp()))]

    def lapsed(self) -> list[Peer]:
        """Workers that are still connected, though their lease has run out."""
        try:
            return self._roster.lapsed()
        except StorageError:
            return []

    def next_due(self, now: float) -> float | None:
        """When a batch is needed though nobody asks."""
        if self.ledger is None:
            return now + _RETRY_AFTER
        state = self.ledger.state
        poll = now + _ABSENT_POLL if self._roster.has_absent(state) else None
        times = (waits.next_timer(state), self.ledger.timetable.next_due(), poll)
        return min((at for at in times if at is not None), default=None)

    def has_mail(self) -> bool:
        try:
            with self._db.reading() as sql:
                return inbox.has_runs(sql)
        except StorageError:
            return False  # the next batch will report it

    def _carry_out(self, sql: Sql, batch: Batch, now: float) -> list[tuple[Peer, Request, Any]]:
        ledger = self.ledger or self._load(sql, now)
        state = ledger.state
        ledger.sql, state.now = sql, now
        if self._roster.has_absent(state):
            self._roster.lose_the_dead(state)
        waits.fire_timers(state)
        starting.admit_inbox(ledger)
        starting.fire_schedules(ledger)
        passes.settle(state, ledger.dispatch)
        answers, new_receipts = [], {}
        for peer, request in batch:
            try:
                answer = self._answer(ledger, peer, request)
                if request.client and not isinstance(request.body, Query):
                    new_receipts[request.client] = ledger.receipts[request.client] = (
                        request.seq,
                        answer,
                    )
                passes.settle(state, ledger.dispatch)
            except StorageError:
                raise
            except GivewayError as error:
                answer = error
            except Undo as undo:
                raise _Poisoned(request, undo.error) from None
            except Exception as error:
                if self._db.is_fault(error):
                    raise
                raise _Poisoned(request, _our_fault(request, error)) from None
            answers.append((peer, request, answer))
        ledger.flush()
        if new_receipts:
            receipts.save(sql, new_receipts, now)
        if self._left:
            receipts.discard(sql, self._left)
            while self._left:
                ledger.receipts.pop(self._left.pop(), None)
        return answers

    def _load(self, sql: Sql, now: float) -> Ledger:
        receipts.expire(sql, now)
        ledger = self.ledger = Ledger(sql, now, starting.dispatch_for_wait)
        self._roster.rejoin(ledger.state)
        return ledger

    def _answer(self, ledger: Ledger, peer: Peer, request: Request) -> Any:
        body = request.body
        if isinstance(body, reports.RunReport):
            return run_reports.take(ledger, body)
        if isinstance(body, reports.Report):
            return self._roster.take(ledger, peer, body)
        peer.client = request.client
        if isinstance(body, Watch):
            return Watcher(ledger, body)
        # Through a tunnel, a request can arrive after its own second copy.
        seq, answer = ledger.receipts.get(request.client, (-1, None))
        if request.seq <= seq:
            return answer
        if request.resent and (found := receipts.find(ledger.sql, request.client, request.seq)):
            return found[0]
        return handlers.carry_out(ledger, body)

    def _publish(
        self, answers: list[tuple[Peer, Request, Any]], replies: list[tuple[Peer, Reply]]
    ) -> Iterable[Peer]:
        ledger = self.ledger
        assert ledger is not None
        self._roster.commit()
        hurried: dict[Peer, None] = {}
        # Orders go first: a reply tells a worker that it has heard all that led up to it.
        for worker_id, order in ledger.orders:
            if (worker := self._roster.peers.get(worker_id)) is not None:
                worker.outbox.append(order)
                hurried[worker] = None
        for peer, request, answer in answers:
            if isinstance(answer, Watcher):
                replies += self._watchers.add(peer, request.seq, answer)
            elif isinstance(answer, GivewayError):
                replies.append((peer, _refusal(request, answer)))
            else:
                peer.outbox.append(Reply(request.seq, answer))
                if not isinstance(request.body, _UNHURRIED):
                    hurried[peer] = None
        replies += self._watchers.tell(ledger.ended)
        ledger.orders, ledger.ended = [], []
        return _post(replies, hurried)


def _set_aside(batch: Batch, poisoned: _Poisoned) -> list[tuple[Peer, Reply]]:
    """Keep the request from spoiling the batch's next try."""
    index = next(i for i, (_, request) in enumerate(batch) if request is poisoned.request)
    (peer, request), error = batch[index], poisoned.error
    if isinstance(request.body, reports.Once) and not isinstance(request.body.command, Refuse):
        # A flow's refused call is an outcome like any other, or its replay might succeed.
        once = msgspec.structs.replace(
            request.body, command=Refuse(type(error).__name__, str(error))
        )
        batch[index] = peer, Request(request.seq, once)
        return []
    del batch[index]
    return [(peer, _refusal(request, error))]


def _post(replies: list[tuple[Peer, Reply]], hurried: dict[Peer, None]) -> dict[Peer, None]:
    for peer, reply in replies:
        peer.outbox.append(reply)
        hurried[peer] = None
    return hurried


def _our_fault(request: Request, error: Exception) -> GivewayError:
    log.error("A fault in giveway, at %s", type(request.body).__name__, exc_info=error)
    return GivewayError(f"A fault in giveway: {error!r}")


def _refusal(request: Request, error: GivewayError) -> Reply:
    return Reply(request.seq, None, (type(error).__name__, str(error)))

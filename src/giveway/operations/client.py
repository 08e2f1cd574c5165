"""Getting a command carried out, whether or not a scheduler is alive."""

import os
import socket
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec

from giveway.common import forking, wire
from giveway.common.catalog import Catalog
from giveway.common.commands import Command, Declare, IsServed, Start, Watch
from giveway.common.errors import NotFound
from giveway.common.outcomes import Verdict
from giveway.common.status import Status
from giveway.common.wire import Reply, Request
from giveway.operations import alone
from giveway.store import catalog, runs
from giveway.store.database import Database, Sql
from giveway.store.rendezvous import Rendezvous
from giveway.store.sqlite import Sqlite

_ELECTION_POLL = 0.005  # seconds between tries, while another process is becoming the scheduler
_RESULT_POLL = 0.05  # seconds between looks at a run, while there is no scheduler to tell of it
_CANCEL_POLL = 0.5


class _Line:
    """One connection, with one request open at a time."""

    def __init__(self) -> None:
        self.client = int.from_bytes(os.urandom(7)) + 1
        self.seq = 0
        self.sock: socket.socket | None = None
        self._unframer = wire.Unframer(wire.DOWNSTREAM)
        forking.disown_in_children(self)

    def next_request(self, command: Command) -> Request:
        self.seq += 1
        return Request(self.seq, command, self.client)

    def receive(self) -> Reply:
        assert self.sock is not None
        while chunk := self.sock.recv(wire.CHUNK):
            for reply in self._unframer.feed(chunk):
                assert isinstance(reply, Reply)
                return reply
        raise ConnectionResetError

    def drop(self) -> None:
        if self.sock is not None:
            self.sock.close()
            self.sock, self._unframer = None, wire.Unframer(wire.DOWNSTREAM)

    disown = __del__ = drop


class Client:
    """Safe to share between threads, and across a fork. It opens the database on first use."""

    def __init__(self, location: str, *, create: bool = True) -> None:
        self.location = location
        self.rendezvous = Rendezvous(Path(location))
        self._create = create
        self._db: Database | None = None
        self._lines: list[_Line] = []
        forking.disown_in_children(self)

    @property
    def db(self) -> Database:
        if self._db is None:
            self._db = Sqlite(Path(self.location), create=self._create)
        return self._db

    def reading(self) -> AbstractContextManager[Sql]:
        return self.db.reading()

    def send(self, command: Command) -> Any:
        """Answers once the command and the pass after it are on disk."""
        line = self._take_line()
        request = line.next_request(command)
        try:
            while True:
                if self._transmit(line, request):
                    try:
                        reply = line.receive()
                        break
                    except OSError:
                        line.drop()
                        request.resent = True
                elif (unaided := alone.carry_out(self.db, self.rendezvous, request)) is not None:
                    reply = unaided
                    if isinstance(command, Start):
                        self._ring(line)
                    break
                else:
                    time.sleep(_ELECTION_POLL)
        except BaseException:
            line.drop()  # its answer may still come, and must not be taken for the next one's
            raise
        self._lines.append(line)
        return reply.unwrap()

    def declare(self, declared: Catalog) -> None:
        with self.reading() as sql:
            news = catalog.news_in(sql, declared)
        if news:
            self.send(Declare(news))

    def is_served(self, run_id: int) -> bool:
        """Whether a worker that stays around can take the run, or has already ended it."""
        line = self._take_line()
        try:
            if self._transmit(line, line.next_request(IsServed(run_id))):
                served = bool(line.receive().unwrap())
                self._lines.append(line)
                return served
        except OSError:
            pass
        return False

    def watch(
        self,
        run_ids: list[int],
        *,
        fail_fast: bool = False,
        timeout: float | None = None,
        cancelled: threading.Event | None = None,
    ) -> list[Verdict] | None:
        """How the runs ended, in no order; None at the timeout. See `Watch`."""
        if timeout == 0:
            return self._stored_verdicts(run_ids, fail_fast)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        line = self._take_line()
        try:
            while True:
                if self._transmit(line, line.next_request(Watch(run_ids, fail_fast))):
                    if (reply := self._await_reply(line, deadline, cancelled)) is not None:
                        self._lines.append(line)
                        return msgspec.convert(reply.unwrap(), list[Verdict])
                    line.drop()
                verdicts = self._stored_verdicts(run_ids, fail_fast)
                left = deadline - time.monotonic()
                if verdicts is not None or left <= 0 or (cancelled and cancelled.is_set()):
                    return verdicts
                time.sleep(min(_RESULT_POLL, left))
        except KeyboardInterrupt:
            line.drop()
            raise

    def close(self) -> None:
        self.disown()
        if self._db is not None:
            self._db.close()

    def disown(self) -> None:
        self._lines.clear()

    def _take_line(self) -> _Line:
        try:
            return self._lines.pop()
        except IndexError:
            _ = self.db  # says so if the file is no database, before anything is made beside it
            return _Line()

    def _transmit(self, line: _Line, request: Request) -> bool:
        """False when no scheduler is listening."""
        frame = wire.frame(request)
        while True:
            line.sock = line.sock or self.rendezvous.connect()
            if line.sock is None:
                return False
            try:
                line.sock.sendall(frame)
                return True
            except OSError:
                line.drop()

    def _ring(self, line: _Line) -> None:
        """A scheduler that came up during a write to the inbox would not look for a while."""
        try:
            if self._transmit(line, line.next_request(IsServed(0))):
                line.receive()
        except OSError:
            line.drop()

    def _await_reply(
        self, line: _Line, deadline: float, cancelled: threading.Event | None
    ) -> Reply | None:
        assert line.sock is not None
        while (left := deadline - time.monotonic()) > 0 and not (cancelled and cancelled.is_set()):
            line.sock.settimeout(min(left, _CANCEL_POLL if cancelled else 3600))
            try:
                reply = line.receive()
            except TimeoutError:
                continue
            except OSError:
                break
            line.sock.settimeout(None)
            return reply
        return None

    def _stored_verdicts(self, run_ids: list[int], fail_fast: bool) -> list[Verdict] | None:
        with self.reading() as sql:
            statuses = runs.statuses(sql, run_ids)
            if missing := set(run_ids) - statuses.keys():
                raise NotFound(f"There is no run {min(missing)}.")
            bad = [i for i in run_ids if statuses[i] in (Status.FAILED, Status.STOPPED)]
            if bad and fail_fast:
                return runs.verdicts(sql, bad[:1])
            if len(bad) + sum(statuses[i] is Status.DONE for i in run_ids) < len(run_ids):
                return None
            return runs.verdicts(sql, run_ids)

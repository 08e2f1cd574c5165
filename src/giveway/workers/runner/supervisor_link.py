"""A runner's connection to its supervisor, which passes reports on and reads the store for it."""

import itertools
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, cast

import msgspec

from giveway.common import forking, wire
from giveway.common.outcomes import Outcome
from giveway.common.wire import Reply
from giveway.workers.messages import FromRunner, Order, Read, RunnerRequest, RunNotice, Setup
from giveway.workers.replay.history import Beginning


class SupervisorLink:
    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock
        sock.setblocking(True)  # The flows may have called `socket.setdefaulttimeout`.
        self._readable = select.poll()
        self._readable.register(sock, select.POLLIN)
        self._frames = wire.FrameReader[Order | Reply](Order | Reply)
        # It was sent before the runner began, and nothing follows it until the runner is ready.
        self.setup = cast(Setup, self._frames.feed(sock.recv(wire.CHUNK))[0])
        self._sending = threading.RLock()  # A finaliser may print in the midst of a send.
        self._numbers = itertools.count(1)
        self._asked: dict[int, SimpleQueue[Reply]] = {}
        self.on_order: Callable[[Order], None] = lambda _: None
        self.wait: Callable[[SimpleQueue[Reply]], Reply] = SimpleQueue.get
        self.before_sending: Callable[[], None] = lambda: None
        forking.register(self)

    def fileno(self) -> int:
        return self._sock.fileno()

    def tell(self, report: FromRunner, seq: int = 0) -> None:
        frame = wire.frame(RunnerRequest(seq, report))
        # If the supervisor has gone, the next read finds that out.
        with self._sending, suppress(OSError):
            self.before_sending()
            self._sock.sendall(frame)

    def tell_supervisor(self, notice: RunNotice) -> None:
        self.tell(notice)

    def ask(self, report: FromRunner) -> Any:
        seq = next(self._numbers)
        box = self._asked[seq] = SimpleQueue()
        try:
            self.tell(report, seq)
            return self.wait(box).unwrap()
        finally:
            del self._asked[seq]

    def read(self, *, block: bool) -> bool:
        """Handle what has come. Return False once the supervisor has hung up."""
        try:
            if block:
                # A blocked `recv` would also be woken when the supervisor reads what we have sent.
                self._readable.poll()
            chunk = self._sock.recv(wire.CHUNK, 0 if block else socket.MSG_DONTWAIT)
        except BlockingIOError:
            return True
        except OSError:
            return False
        for message in self._frames.feed(chunk):
            if isinstance(message, Reply):
                if (box := self._asked.get(message.seq)) is not None:
                    box.put(message)
            elif not isinstance(message, wire.Unreadable):
                self.on_order(message)
        return bool(chunk)

    def beginning(self, run_id: int) -> Beginning:
        return cast(Beginning, msgspec.convert(self.ask(Read("beginning", [run_id])), Beginning))

    def outcomes(self, run_id: int, after: int, limit: int) -> list[Outcome]:
        return msgspec.convert(self.ask(Read("outcomes", [run_id, after, limit])), list[Outcome])

    def after_fork(self) -> None:
        self._sock.close()

"""The scheduler behind its local socket. Requests that arrive together share one commit."""

import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from giveway.common import forking, wire
from giveway.scheduler.peer import Batch, Peer
from giveway.scheduler.scheduler import Scheduler

_TICK = 1.0  # seconds between looks at the inbox, and at whether to step down


class _Connection(Peer):
    def __init__(self, sock: socket.socket) -> None:
        super().__init__()
        self.sock = sock
        self.unframer = wire.Unframer(wire.REQUESTS)
        self.unsent = bytearray()


class Server:
    def __init__(self, scheduler: Scheduler, listener: socket.socket) -> None:
        self._scheduler = scheduler
        self._listener = listener
        self._connections: dict[int, _Connection] = {}
        self._bell, self._ringer = socket.socketpair()
        self._stopping = False
        self._poll = select.poll()
        for sock in (listener, self._bell):
            sock.setblocking(False)
            self._poll.register(sock, select.POLLIN)
        forking.disown_in_children(self)

    def serve(self, should_step_down: Callable[[], bool]) -> None:
        scheduler = self._scheduler
        due = 0.0
        next_tick = time.monotonic() + _TICK
        try:
            while not self._stopping:
                batch = self._receive(min(max(due - time.time(), 0), _TICK))
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _TICK
                    self._stopping = self._stopping or should_step_down()
                    for peer in scheduler.lapsed():
                        assert isinstance(peer, _Connection)
                        with suppress(OSError):
                            peer.sock.shutdown(socket.SHUT_RDWR)
                    due = 0.0 if scheduler.has_mail() else due
                now = time.time()
                if batch or due <= now:
                    for peer in scheduler.process(batch, now, self._look):
                        assert isinstance(peer, _Connection)
                        self._send(peer)
                    due = scheduler.next_due(now)
        finally:
            self.disown()

    def stop(self) -> None:
        """From any thread."""
        self._stopping = True
        self._ringer.close()

    def disown(self) -> None:
        for sock in (self._listener, self._bell, self._ringer):
            sock.close()
        for connection in self._connections.values():
            connection.sock.close()

    def _look(self) -> tuple[Batch, float]:
        # A connection that has closed is found so again, once its requests have their answers.
        return self._receive(0, may_part=False), time.time()

    def _receive(self, rest: float, *, may_part: bool = True) -> Batch:
        batch: Batch = []
        for fd, events in self._poll.poll(rest * 1000):
            connection = self._connections.get(fd)
            if connection is None:
                if fd == self._listener.fileno():
                    self._accept()
                continue
            if events & select.POLLOUT:
                self._send(connection)
            try:
                chunk = connection.sock.recv(wire.CHUNK)
                batch += [(connection, request) for request in connection.unframer.feed(chunk)]
            except BlockingIOError:
                continue
            except (OSError, msgspec.DecodeError):
                chunk = b""
            if not chunk and may_part:
                self._poll.unregister(fd)
                self._connections.pop(fd).sock.close()
                batch += self._scheduler.part_with(connection)
        return batch

    def _accept(self) -> None:
        try:
            sock, _ = self._listener.accept()
        except OSError:
            time.sleep(0.01)  # out of descriptors: the caller stays in the backlog
            return
        sock.setblocking(False)
        self._connections[sock.fileno()] = _Connection(sock)
        self._poll.register(sock, select.POLLIN)

    def _send(self, connection: _Connection) -> None:
        """Never blocks, so a frozen peer holds up nobody else."""
        unsent = connection.unsent
        was_backed_up = bool(unsent)
        for message in connection.outbox:
            unsent += wire.frame(message)
        connection.outbox.clear()
        try:
            del unsent[: connection.sock.send(unsent)]
        except BlockingIOError:
            pass
        except OSError:
            unsent.clear()  # closed: reading finds that out
            return
        if was_backed_up != bool(unsent):
            self._poll.modify(connection.sock, select.POLLIN | (select.POLLOUT if unsent else 0))

"""The scheduler behind its local socket. Requests that arrive together share one commit."""

import select
import socket
import time
from collections.abc import Callable, Collection
from typing import Protocol

from giveway.common import forking, wire
from giveway.common.commands import ReadInbox, Refuse
from giveway.common.errors import GivewayError, InvalidInput
from giveway.coordination.runtime_folder import shut_down
from giveway.scheduler.peer import Batch, Peer
from giveway.scheduler.scheduler import Scheduler

_TICK = 1.0  # The inbox, the workers' leases and whether to step down are polled this often.

_SLOW_SYNC = 0.0015  # Below this many seconds, two groups that take turns are as fast as one.
_MAX_LINGER = 0.002  # seconds
_LINGER_POLL = 0.00003
_MIN_GROUP = 3  # requests


class LocalWorker(Protocol):
    """A worker in the scheduler's own process. Its messages need no socket and no other thread."""

    def fileno(self) -> int:
        """Return a descriptor that is readable when `take` may have something."""

    def first_requests(self) -> list[wire.Request]:
        """Return its hello, and the reports that no scheduler has answered."""

    def take(self) -> list[wire.Request]: ...

    def handle(self, messages: list[wire.Downstream]) -> None: ...


class _Connection(Peer):
    def __init__(self, sock: socket.socket) -> None:
        super().__init__()
        self.sock = sock
        self.frames = wire.FrameReader(wire.Request)
        self.unsent = bytearray()


class Server:
    def __init__(
        self, scheduler: Scheduler, listener: socket.socket, local: LocalWorker | None = None
    ) -> None:
        self._scheduler = scheduler
        self._local, self._local_peer = local, Peer()
        self._local_fd = -1 if local is None else local.fileno()
        self._listener = listener
        self._connections: dict[int, _Connection] = {}
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._stopping = False
        self._poll = select.poll()
        for sock in (listener, self._wake_reader):
            sock.setblocking(False)
            self._poll.register(sock, select.POLLIN)
        if local is not None:
            self._poll.register(local, select.POLLIN)
        forking.register(self)

    def serve(self, should_step_down: Callable[[], bool]) -> None:
        scheduler = self._scheduler
        due = 0.0
        batch = self._greet_local()
        next_tick = time.monotonic() + _TICK
        try:
            while not self._stopping:
                batch = batch or self._receive(min(max(due - scheduler.now(), 0), _TICK))
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _TICK
                    self._stopping = self._stopping or should_step_down()
                    for peer in scheduler.expired_workers():
                        if isinstance(peer, _Connection):
                            shut_down(peer.sock)
                        else:
                            batch += scheduler.disconnect(peer) + self._greet_local()
                    if scheduler.needs_batch():
                        batch.append((Peer(), wire.Request(0, ReadInbox())))
                now = scheduler.now()
                if batch or due <= now:
                    batch = self._deliver(scheduler.process(batch, now, self._late_requests))
                    due = scheduler.next_due(now)
        finally:
            self.after_fork()

    def stop(self) -> None:
        """End `serve`. Any thread may call this."""
        self._stopping = True
        self._wake_writer.close()

    def after_fork(self) -> None:
        for sock in (self._listener, self._wake_reader, self._wake_writer):
            sock.close()
        for connection in self._connections.values():
            connection.sock.close()

    def _deliver(self, peers: Collection[Peer]) -> Batch:
        """Send the peers their messages. On a slow disk, also gather and return the next batch.

        Those that a batch has answered are often back in far less than a commit's time. If the next
        began without them, they would wait out two, and the slots would stay split in two groups.
        """
        scheduler = self._scheduler
        is_slow = scheduler.sync_time > _SLOW_SYNC and scheduler.woken > 0
        # Under a steady load this is the only read between batches, so it must notice hang-ups.
        batch = self._receive(0) if is_slow else []
        for peer in peers:
            if isinstance(peer, _Connection):
                self._send(peer)
        # Runners go last. They are many, and a client behind them would miss the next commit.
        if self._local is not None and (peer := self._local_peer) in peers:
            messages, peer.outbox = peer.outbox, []
            self._local.handle(messages)
        if is_slow and (expected := len(batch) + scheduler.woken) >= _MIN_GROUP:
            deadline = time.monotonic() + min(scheduler.sync_time / 4, _MAX_LINGER)
            while len(batch) < expected and time.monotonic() < deadline:
                time.sleep(_LINGER_POLL)  # `poll` counts in whole milliseconds.
                batch += self._receive(0, drop_closed=False)
        return batch

    def _greet_local(self) -> Batch:
        self._local_peer = peer = Peer()
        requests = [] if self._local is None else self._local.first_requests()
        return [(peer, request) for request in requests]

    def _late_requests(self) -> tuple[Batch, float]:
        # A closed connection is dropped by a later read, once its requests have their answers.
        return self._receive(0, drop_closed=False), self._scheduler.now()

    def _receive(self, timeout: float, *, drop_closed: bool = True) -> Batch:
        batch: Batch = []
        for fd, events in self._poll.poll(timeout * 1000):
            connection = self._connections.get(fd)
            if connection is None:
                if fd == self._local_fd and self._local is not None:
                    batch += [(self._local_peer, request) for request in self._local.take()]
                elif fd == self._listener.fileno():
                    self._accept()
                continue
            if events & select.POLLOUT:
                self._send(connection)
            try:
                chunk = connection.sock.recv(wire.CHUNK)
            except BlockingIOError:
                continue
            except OSError:
                chunk = b""
                shut_down(connection.sock)
            for request in connection.frames.feed(chunk):
                if type(request) is wire.Request and request.protocol == wire.PROTOCOL:
                    batch.append((connection, request))
                else:
                    batch.append((connection, _refusal_of(request)))
            if not chunk and drop_closed:
                self._poll.unregister(fd)
                self._connections.pop(fd).sock.close()
                batch += self._scheduler.disconnect(connection)
        return batch

    def _accept(self) -> None:
        try:
            sock, _ = self._listener.accept()
        except OSError:
            time.sleep(0.01)  # Descriptors have run out, and the caller stays in the backlog.
            return
        sock.setblocking(False)
        self._connections[sock.fileno()] = _Connection(sock)
        self._poll.register(sock, select.POLLIN)

    def _send(self, connection: _Connection) -> None:
        """Send without blocking, so that a frozen peer holds up nobody else."""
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
            unsent.clear()  # The peer has closed, as the next read will find.
            return
        if was_backed_up != bool(unsent):
            self._poll.modify(connection.sock, select.POLLIN | (select.POLLOUT if unsent else 0))


def _refusal_of(request: wire.Request | wire.Unreadable) -> wire.Request:
    """Return a stand-in for an unreadable request, which would be sent again until answered.

    It goes through a batch, since a reply tells a worker that its earlier reports are stored.
    """
    error: GivewayError
    if isinstance(request, wire.Unreadable) and request.protocol == wire.PROTOCOL:
        error = InvalidInput(f"An argument or option has the wrong type: {request.cause}.")
    else:
        error = wire.protocol_error(request.protocol)
    return wire.Request(request.seq, Refuse(type(error).__name__, str(error)))

"""Carries sockets' bytes between machines, through the database.

Each end of a tunnel is an ordinary local socket, so clients, workers and the scheduler speak as
they do on one machine. The packets need not be durable: after any fault the tunnel is cut, and its
user connects anew and sends again what had no answer.
"""

import itertools
import math
import select
import socket
import threading
import time
import weakref
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import psycopg

from giveway.common import forking, wire
from giveway.common.commands import ReadInbox
from giveway.common.errors import GivewayError, StorageError
from giveway.coordination.postgres.mailbox import SLOW_POLL, Mailbox
from giveway.coordination.runtime_folder import RuntimeFolder, shut_down
from giveway.store import inbox
from giveway.store.postgres import leases, tunnel_rows
from giveway.store.postgres.connection import FOLLOW_UP_AFTER, Connection
from giveway.store.postgres.database import Postgres
from giveway.store.postgres.dialect import INBOX_CHANNEL
from giveway.store.postgres.tunnel_rows import Packet

_MAX_PACKET = 2**20  # bytes
_READ_INBOX = wire.frame(wire.Request(0, ReadInbox(), protocol=wire.PROTOCOL))


class TunnelId(NamedTuple):
    peer: str  # This is the address of the other end.
    number: int


class _Tunnel:
    def __init__(self, sock: socket.socket, *, is_new: bool) -> None:
        sock.setblocking(False)
        self.sock = sock
        self.is_new = is_new  # The other end has yet to hear of it.
        self.unsent = bytearray()

    def flush(self) -> None:
        if self.unsent:
            with suppress(OSError):
                del self.unsent[: self.sock.send(self.unsent)]


class TunnelEndpoint(ABC):
    """A thread that serves the tunnels of one address, and listens on one more channel."""

    def __init__(self, db: Postgres, scheduler: str, channel: str, *, is_scheduler: bool) -> None:
        self.db = db
        self._open = partial(
            Mailbox, scheduler=scheduler, channel=channel, is_scheduler=is_scheduler
        )
        self.tunnels: dict[TunnelId, _Tunnel] = {}
        self.has_ended = False
        self.check_at = math.inf  # `check` is called then, even if nothing has happened.
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="giveway-tunnel", daemon=True)
        forking.register(self)
        self._thread.start()

    @abstractmethod
    def check(self, sql: Connection, *, is_notified: bool, is_polling: bool) -> None:
        """Do the subclass's own work. The thread calls this each time that it wakes."""

    @abstractmethod
    def on_end(self) -> None:
        """Clean up after the thread, which `stop` or a fault has ended."""

    def accept(self) -> socket.socket | None:
        """Return the local end for a tunnel that a peer has opened, or None to refuse it."""
        return None

    def cut(self, tunnel_id: TunnelId) -> None:
        self.tunnels.pop(tunnel_id).sock.close()

    def stop(self) -> None:
        self.has_ended = True
        self._wake()
        if self._thread is not threading.current_thread():
            self._thread.join(SLOW_POLL)  # It must unregister before the process ends.

    def after_fork(self) -> None:
        self.has_ended = True
        self._wake_reader.close()
        self._wake_writer.close()
        for tunnel in list(self.tunnels.values()):
            tunnel.sock.close()

    def _wake(self) -> None:
        with suppress(OSError):
            self._wake_writer.send(b"!")

    def _run(self) -> None:
        try:
            with suppress(psycopg.Error, GivewayError, OSError), closing(self.db.unpooled()) as sql:
                mailbox = self._open(sql)
                self._serve(sql, mailbox)
                mailbox.close()
        finally:
            self.after_fork()
            self.on_end()

    def _serve(self, sql: Connection, mailbox: Mailbox) -> None:
        refusals: list[Packet] = []
        while not self.has_ended:
            wake_at = 0 if refusals else min(mailbox.due_at(), self.check_at)
            ready = self._wait(mailbox.listener, max(wake_at - time.monotonic(), 0))
            packets = refusals + self._collect([it for it in ready.values() if it is not None])
            is_readable = mailbox.listener in ready
            refusals = self._deliver(mailbox.exchange(packets, is_readable=is_readable))
            self.check(sql, is_notified=mailbox.is_notified, is_polling=mailbox.has_polled)
            mailbox.read_notifications()

    def _wait(self, listener: int | None, timeout: float) -> dict[int, TunnelId | None]:
        """Wait for a socket or a notification, and return the ready descriptors' tunnels."""
        poll, by_fd = select.poll(), {}
        poll.register(self._wake_reader, select.POLLIN)
        if listener is not None:
            poll.register(listener, select.POLLIN)
        for tunnel_id, tunnel in self.tunnels.copy().items():
            by_fd[tunnel.sock.fileno()] = tunnel_id
            poll.register(tunnel.sock, select.POLLIN | (select.POLLOUT if tunnel.unsent else 0))
        ready = dict(poll.poll(timeout * 1000))
        if self._wake_reader.fileno() in ready:
            self._wake_reader.recv(4096)
        return {fd: by_fd.get(fd) for fd in ready}

    def _collect(self, ready: list[TunnelId]) -> list[Packet]:
        packets = []
        for tunnel_id in ready:
            (peer, number), tunnel = tunnel_id, self.tunnels[tunnel_id]
            tunnel.flush()
            try:
                data = tunnel.sock.recv(_MAX_PACKET)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if data or not tunnel.is_new:
                packets.append(Packet(peer, -number if tunnel.is_new else number, data))
            tunnel.is_new = False
            if not data:
                self.cut(tunnel_id)
        return packets

    def _deliver(self, packets: list[Packet]) -> list[Packet]:
        """Pass the packets on. Return one that closes each tunnel that is unknown here."""
        refusals = []
        for peer, number, data in packets:
            tunnel_id = TunnelId(peer, abs(number))
            if number < 0 and (sock := self.accept()) is not None:
                self.tunnels[tunnel_id] = _Tunnel(sock, is_new=False)
            tunnel = self.tunnels.get(tunnel_id)
            if tunnel is None:
                if data:
                    refusals.append(Packet(peer, abs(number), b""))
            elif data:
                tunnel.unsent += data
                tunnel.flush()
            else:
                self.cut(tunnel_id)
        return refusals


class TunnelClient(TunnelEndpoint):
    """A process's connections to the scheduler of one term, which are cut when that term ends.

    A scheduler that is frozen or cut off closes nothing itself.
    """

    def __init__(self, db: Postgres, lease: leases.SchedulerLease) -> None:
        self.lease = lease
        self._numbers = itertools.count(1)
        self._sockets: weakref.WeakKeyDictionary[socket.socket, None] = weakref.WeakKeyDictionary()
        self._checked_at = 0.0
        super().__init__(db, lease.holder, leases.CHANNEL, is_scheduler=False)

    def connect(self, folder: RuntimeFolder) -> socket.socket:
        """Connect to the scheduler's own socket, or else open a tunnel. Any thread may call it."""
        holder = self.lease.holder
        if (sock := folder.connect(holder)) is None:
            sock, ours = socket.socketpair()
            sock.setblocking(True)
            self.tunnels[TunnelId(holder, next(self._numbers))] = _Tunnel(ours, is_new=True)
            self._wake()
        self._sockets[sock] = None
        if self.has_ended:
            shut_down(sock)
        return sock

    def check(self, sql: Connection, *, is_notified: bool, is_polling: bool) -> None:
        now = time.monotonic()
        if is_notified or (is_polling and now - self._checked_at > leases.length() / 20):
            self._checked_at = now
            lease = leases.current(sql)
            if not (lease.is_live and lease.holder == self.lease.holder):
                self.has_ended = True

    def on_end(self) -> None:
        for reference in self._sockets.keyrefs():  # This copy is safe while other threads connect.
            if (sock := reference()) is not None:
                shut_down(sock)


class TunnelServer(TunnelEndpoint):
    """Connects other machines' tunnels to the scheduler, and tells it when to read the inbox."""

    def __init__(
        self, db: Postgres, address: str, folder: RuntimeFolder, term_over: threading.Event
    ) -> None:
        self.address, self._folder, self._term_over = address, folder, term_over
        self._inbox = inbox.Reader()
        self._scheduler: socket.socket | None = None
        self._swept_at = time.monotonic()
        super().__init__(db, address, INBOX_CHANNEL, is_scheduler=True)

    def accept(self) -> socket.socket:
        sock = self._folder.connect(self.address)
        if sock is None:
            raise StorageError("The scheduler's socket has been removed.")
        return sock

    def check(self, sql: Connection, *, is_notified: bool, is_polling: bool) -> None:
        now = time.monotonic()
        if is_polling and now - self._swept_at > leases.length():
            # A process that was killed has not closed its tunnels, and each costs two descriptors.
            self._swept_at, alive = now, tunnel_rows.live_addresses(sql, self.address)
            for tunnel_id in [each for each in self.tunnels if each.peer not in alive]:
                self.cut(tunnel_id)
        has_runs = is_notified or (is_polling and self._inbox.has_runs(sql))
        if has_runs or now >= self.check_at:
            # Starters skip a NOTIFY that would closely follow another, and rely on this follow-up.
            self.check_at = now + FOLLOW_UP_AFTER if has_runs else math.inf
            self._scheduler = self._scheduler or self.accept()
            self._scheduler.sendall(_READ_INBOX)
            with suppress(BlockingIOError):  # Discard the replies to earlier requests.
                self._scheduler.recv(wire.CHUNK, socket.MSG_DONTWAIT)

    def on_end(self) -> None:
        self._term_over.set()

    def after_fork(self) -> None:
        super().after_fork()
        if self._scheduler is not None:
            self._scheduler.close()

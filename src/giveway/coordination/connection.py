"""A client's connection to the scheduler, whichever process that is at the moment."""

import math
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from giveway.common import forking, wire
from giveway.common.commands import Command
from giveway.common.errors import GivewayError
from giveway.common.wire import Reply, Request

_CANCEL_POLL = 0.5  # seconds
_MAX_RESENDS = 1000  # Earlier versions hang up on a request that they cannot read.


class SchedulerConnection:
    """A connection with one request open at a time."""

    _sock: socket.socket | None = None  # `__del__` reads it, also if Ctrl-C cut `__init__` short.

    def __init__(self, connect: Callable[[], socket.socket | None]) -> None:
        self._connect = connect
        self._client_id = int.from_bytes(os.urandom(7)) + 1
        self._seq = 0
        self._frames = wire.FrameReader[wire.Downstream](wire.Downstream)
        forking.register(self)

    def new_request(self, command: Command) -> Request:
        self._seq += 1
        return Request(self._seq, command, self._client_id, False, wire.PROTOCOL)

    def deliver(self, request: Request) -> Reply | None:
        """Send a request until it gets a reply. Return None if no scheduler is listening."""
        for _ in range(_MAX_RESENDS):
            if (sock := self._send(request)) is None:
                return None
            try:
                return self._receive(sock)
            except OSError:
                self.close()
                request.resent = True
        raise wire.protocol_error(0)

    def ask(
        self, query: Command, deadline: float = math.inf, cancelled: threading.Event | None = None
    ) -> Reply:
        """Send a query once. Raise `OSError` if no scheduler replies in time."""
        if (sock := self._send(self.new_request(query))) is None:
            raise ConnectionRefusedError
        while (left := deadline - time.monotonic()) > 0 and not (cancelled and cancelled.is_set()):
            sock.settimeout(min(left, _CANCEL_POLL if cancelled else 3600))
            with suppress(TimeoutError):
                reply = self._receive(sock)
                sock.settimeout(None)
                return reply
        raise TimeoutError

    def close(self) -> None:
        if self._sock is not None:
            self._sock.close()
            self._sock, self._frames = None, wire.FrameReader(wire.Downstream)

    after_fork = __del__ = close

    def _send(self, request: Request) -> socket.socket | None:
        """Return the socket that took the request, or None if no scheduler is listening."""
        frame = wire.frame(request)
        while sock := self._sock or self._connect():
            self._sock = sock
            try:
                sock.sendall(frame)
                return sock
            except OSError:
                self.close()
        return None

    def _receive(self, sock: socket.socket) -> Reply:
        while chunk := sock.recv(wire.CHUNK):
            for reply in self._frames.feed(chunk):
                if not isinstance(reply, Reply):
                    raise GivewayError(f"The scheduler's answer cannot be read: {reply}.")
                return reply
        raise ConnectionResetError

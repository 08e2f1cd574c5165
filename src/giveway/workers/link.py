"""A worker's connection to the scheduler, which outlasts any one scheduler."""

import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from giveway.common import forking, reports, wire
from giveway.common.errors import GivewayError
from giveway.common.wire import Downstream, Reply, Request
from giveway.store.folder import hang_up

_HELLO = 0  # its sequence number, on every connection


class Link:
    def __init__(
        self,
        connect: Callable[[], socket.socket | None],
        hello: Callable[[list[reports.AnyReport]], reports.Hello],
        obey: Callable[[Downstream], None],
    ) -> None:
        """`connect` tries once, and rests before it answers None."""
        self._connect, self._hello, self._obey = connect, hello, obey
        self._lock = threading.Lock()
        self._sock: socket.socket | None = None
        self._seq = _HELLO
        self._closed = False
        # Kept until answered, and sent again to the next scheduler.
        self._told: deque[Request] = deque()
        self._asked: dict[int, tuple[Request, SimpleQueue[Reply]]] = {}
        self._greeted: SimpleQueue[Reply] | None = SimpleQueue()
        forking.disown_in_children(self)

    def open(self) -> None:
        """Returns once a scheduler knows of the worker."""
        greeted = self._greeted
        assert greeted is not None
        threading.Thread(target=self._keep_up, name="giveway-link", daemon=True).start()
        greeted.get().unwrap()

    def tell(self, report: reports.AnyReport) -> None:
        with self._lock:
            self._seq += 1
            request = Request(self._seq, report)
            frame = wire.frame(request)
            self._told.append(request)
            self._send(frame)

    def ask(self, report: reports.AnyReport, timeout: float | None = None) -> Any:
        """Blocks until the report is on disk. Raises `queue.Empty` at the timeout."""
        box: SimpleQueue[Reply] = SimpleQueue()
        with self._lock:
            self._seq += 1
            request = Request(self._seq, report)
            frame = wire.frame(request)
            self._asked[self._seq] = (request, box)
            self._send(frame)
        return box.get(timeout=timeout).unwrap()

    def close(self) -> None:
        self._closed = True
        if (sock := self._sock) is not None:
            hang_up(sock)

    def disown(self) -> None:
        self._closed = True
        if self._sock is not None:
            self._sock.close()

    def _send(self, frame: bytes) -> None:
        if self._sock is not None:
            try:  # noqa: SIM105 - on the path of every run
                self._sock.sendall(frame)
            except OSError:
                pass  # the reading thread reconnects, and sends it again

    def _keep_up(self) -> None:
        while not self._closed:
            try:
                sock = self._connect()
            except GivewayError as error:
                self._settle(Reply(_HELLO, None, (type(error).__name__, str(error))))
                threading.Event().wait(0.5)
                continue
            if sock is not None:
                with sock:
                    self._greet(sock)
                    with suppress(OSError):
                        self._listen(sock)
                    with self._lock:
                        self._sock = None

    def _greet(self, sock: socket.socket) -> None:
        with self._lock:
            asked = [request for request, _ in self._asked.values()]
            unsettled = sorted([*self._told, *asked], key=lambda request: request.seq)
            bodies: list[Any] = [request.body for request in unsettled]
            self._sock = sock
            self._send(
                b"".join(map(wire.frame, [Request(_HELLO, self._hello(bodies)), *unsettled]))
            )

    def _listen(self, sock: socket.socket) -> None:
        unframer = wire.Unframer(wire.DOWNSTREAM)
        while not self._closed and (chunk := sock.recv(wire.CHUNK)):
            for message in unframer.feed(chunk):
                if type(message) is Reply:
                    self._settle(message)
                else:
                    self._obey(message)

    def _settle(self, reply: Reply) -> None:
        told = self._told
        while told and told[0].seq <= reply.seq:
            told.popleft()
        if (asked := self._asked.pop(reply.seq, None)) is not None:
            asked[1].put(reply)
        elif reply.seq == _HELLO and self._greeted is not None:
            self._greeted.put(reply)
            self._greeted = None

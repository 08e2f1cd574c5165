"""A template as its supervisor sees it."""

import socket
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, Self

from giveway.common import wire
from giveway.common.catalog import FlowSpec
from giveway.coordination.runtime_folder import hang_up
from giveway.workers.messages import FORK, IMPORT, REQUEST, Changed, FromTemplate, Loaded, Reaped
from giveway.workers.processes import spawning

_REAP_TIMEOUT = 1.0  # seconds


class Exited(NamedTuple):
    how: str


TemplateEvent = Loaded | Changed | Exited


class TemplateProcess:
    def __init__(
        self,
        command: list[str],
        variables: Mapping[str, str],
        on_event: Callable[[Self, TemplateEvent], None],
        stdin: int | None,
    ) -> None:
        """Start `command` with a socket as its last word. `on_event` is called on a thread."""
        self.loaded = Loaded()
        self.specs: dict[tuple[str, str], FlowSpec] = {}
        self.is_closed = False
        self.must_fork = False  # Its runners cannot import, so it forks although that is not safe.
        self._reaped: dict[int, SimpleQueue[int | None]] = {}
        self._sock, theirs = socket.socketpair()
        with theirs:
            argv, fds = [*command, str(theirs.fileno())], [theirs.fileno()]
            self._process = spawning.spawn(argv, variables, stdin=stdin, pass_fds=fds)
        self.pid = self._process.pid
        threading.Thread(target=self._listen, args=(on_event,), daemon=True).start()

    def start_runner(self, fds: list[int]) -> None:
        request = FORK if self.loaded.unforkable is None or self.must_fork else IMPORT
        socket.send_fds(self._sock, [REQUEST.pack(request)], fds, socket.MSG_DONTWAIT)

    def reap(self, pid: int) -> str:
        """Return in words how a runner has ended."""
        box = self._reaped[pid] = SimpleQueue()
        try:
            self._sock.sendall(REQUEST.pack(pid))
            status = box.get(timeout=_REAP_TIMEOUT)
        except (OSError, Empty):
            status = None
        return "an unknown status" if status is None else spawning.describe_exit(status)

    def close(self) -> None:
        """Kill it, with what its import has started. Its runners have sessions of their own."""
        self.is_closed = True
        if self._process.returncode is None:
            spawning.kill_group(self.pid)
        hang_up(self._sock)

    def _listen(self, on_event: Callable[[Self, TemplateEvent], None]) -> None:
        frames = wire.FrameReader[FromTemplate](FromTemplate)
        with suppress(OSError):
            while chunk := self._sock.recv(wire.CHUNK):
                for message in frames.feed(chunk):
                    if isinstance(message, Reaped):
                        self._reaped.pop(message.pid, SimpleQueue()).put(message.status)
                    elif not isinstance(message, wire.Unreadable):
                        on_event(self, message)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_REAP_TIMEOUT)
        spawning.kill_group(self.pid)
        on_event(self, Exited(spawning.describe_exit(self._process.wait())))

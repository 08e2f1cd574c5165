"""A runner as its supervisor sees it: a socket, two pipes, a progress file and a process tree."""

import codecs
import os
import selectors
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from giveway.common import wire
from giveway.workers import progress_file
from giveway.workers.messages import DEADLINE_SIGNAL, RunnerRequest, Setup
from giveway.workers.processes import spawning, trees
from giveway.workers.processes.marks import mark_of_run
from giveway.workers.progress_file import ProgressFile
from giveway.workers.supervisor.template_process import TemplateProcess

DESCRIPTORS = 4  # The supervisor holds this many for each runner.

_new_decoder = codecs.getincrementaldecoder("utf-8")


class Kind(StrEnum):
    PROCESS = "process"  # It takes one run at a time.
    SHARED = "shared"
    SUBSCRIBER = "subscriber"


class RunnerProcess:
    def __init__(
        self,
        template: TemplateProcess,
        kind: Kind,
        setup: Setup,
        selector: selectors.BaseSelector,
        folder: Path,
    ) -> None:
        """Have the template start the runner. It may raise `OSError`."""
        self.template, self.kind, self.mark = template, kind, setup.mark
        self.pid: int | None = None  # It is known once the runner is ready.
        self.last_run_id = 0
        self.idle_since = time.monotonic()
        self.pinged_at: float | None = None
        self.on_delivered: Callable[[str | None], None] | None = None  # A delivery awaits it.
        self.is_retiring = False  # It takes nothing more.
        self.is_interrupted = False
        self.has_threads_left = False
        self.is_ending = False
        self.was_killed = False
        self.hung_up = threading.Event()
        self._selector = selector
        self._frames = wire.FrameReader(RunnerRequest)
        self._unsent = bytearray()
        self._is_backed_up = False  # The selector waits for the socket to have room.
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        with ExitStack() as ours, ExitStack() as theirs:
            self._sock, sock = socket.socketpair()
            ours.enter_context(self._sock)
            theirs.enter_context(sock)
            file = theirs.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder))
            file.write(progress_file.CONTENTS)
            self.progress = ProgressFile(file.fileno())
            ours.callback(self.progress.close)
            written = []
            for source in ("stdout", "stderr"):
                read, write = os.pipe()
                ours.callback(os.close, read)
                theirs.callback(os.close, write)
                self._pipes[read] = source, _new_decoder("replace")
                written.append(write)
            self._sock.sendall(wire.frame(setup))
            template.start_runner([sock.fileno(), file.fileno(), *self._pipes, *written])
            self._closing = ours.pop_all()
        for fd in (self._sock.fileno(), *self._pipes):
            os.set_blocking(fd, False)
            selector.register(fd, selectors.EVENT_READ, self)

    def fileno(self) -> int:
        return self._sock.fileno()

    def send(self, message: Struct) -> None:
        """Send without blocking, so a frozen runner holds up no other. It waits for `Ready`."""
        if self.hung_up.is_set():
            return
        self._unsent += wire.frame(message)
        if not (self._is_backed_up or self.pid is None):
            self.flush()

    def flush(self) -> None:
        unsent = self._unsent
        try:
            del unsent[: self._sock.send(unsent)]
        except BlockingIOError:
            pass
        except OSError:
            unsent.clear()  # The runner has gone, as the next read will find.
        if bool(unsent) != self._is_backed_up and not self.hung_up.is_set():
            self._is_backed_up = bool(unsent)
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if unsent else 0)
            self._selector.modify(self.fileno(), events, self)

    def receive(self) -> list[RunnerRequest | wire.Unreadable] | None:
        """Return the requests that have come, or None. At the socket's end, set `hung_up`."""
        if self.hung_up.is_set():
            return None
        try:
            chunk = self._sock.recv(wire.CHUNK)
        except BlockingIOError:
            return None
        except OSError:
            chunk = b""
        if not chunk:
            self._selector.unregister(self.fileno())
            self.hung_up.set()
            return None
        return self._frames.feed(chunk)

    def output(self, only: int | None) -> Iterator[tuple[str, str]]:
        """Yield the source and the text of what one pipe holds, or both."""
        for fd, (source, decoder) in list(self._pipes.items()):
            if only in (None, fd):
                with suppress(BlockingIOError):
                    if not (chunk := os.read(fd, wire.CHUNK)):
                        self._selector.unregister(fd)
                        del self._pipes[fd]
                    if text := decoder.decode(chunk, final=not chunk):
                        yield source, text

    def signal(self) -> None:
        if self.pid is not None:
            with suppress(OSError):
                os.kill(self.pid, DEADLINE_SIGNAL)

    def hang_up(self) -> None:
        """Close our direction of the socket, on which an idle runner exits."""
        with suppress(OSError):
            self._sock.shutdown(socket.SHUT_WR)

    def kill(self, grace: float | None) -> None:
        """Kill it with all that its last run started, or with no `grace` only its group.

        It takes a while, so it is for a thread of its own.
        """
        if self.pid is None:
            return
        if grace is None:
            spawning.kill_group(self.pid)
        else:
            trees.end([self.pid], [self.mark, mark_of_run(self.mark, self.last_run_id)], grace)

    def close(self) -> None:
        for fd in [*self._pipes, *([] if self.hung_up.is_set() else [self.fileno()])]:
            self._selector.unregister(fd)
        self._pipes.clear()
        self.hung_up.set()
        self._closing.close()

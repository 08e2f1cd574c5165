"""A supervisor schedules and stays alive, while users' code runs in its child processes."""

import logging
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from giveway.common.errors import GivewayError
from giveway.operations.client import Client
from giveway.operations.hosting import Candidate

log = logging.getLogger("giveway")

_LIFELINE = "GIVEWAY_LIFELINE"
_KILL_AFTER = 10.0  # seconds past the grace period
_STEADY_AFTER = 10.0  # a child that lived this long is restarted at once
_MAX_RESTART_DELAY = 5.0


class _Child:
    def __init__(self, command: list[str], on_exit: Callable[["_Child"], None]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # Its own process group: Ctrl-C reaches only us, and all that it starts can be killed.
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                env={**os.environ, _LIFELINE: str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.lifeline = ours
        self.began = time.monotonic()
        threading.Thread(target=self._reap, args=(on_exit,), daemon=True).start()

    def database(self) -> str:
        """Where its flows keep their runs; empty if it died before it could say."""
        with self.lifeline.makefile("rb") as stream:
            return os.fsdecode(stream.readline().removesuffix(b"\n"))

    def kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _reap(self, on_exit: Callable[["_Child"], None]) -> None:
        self.process.wait()
        self.kill_group()
        on_exit(self)


class Supervisor:
    def __init__(self, command: list[str], processes: int, grace: float) -> None:
        """`command` starts a process that takes hold of a `Lifeline` and then works."""
        self._command, self._processes, self._grace = command, processes, grace
        self._children: list[_Child] = []
        self._news: SimpleQueue[_Child | None] = SimpleQueue()  # an exit, or a request to stop

    def stop(self) -> None:
        """Drain; a second call stops waiting for that. Safe in a signal handler."""
        self._news.put(None)

    def run(self, on_ready: Callable[[Client], None]) -> None:
        self._children = [self._spawn() for _ in range(self._processes)]
        try:
            location = self._children[0].database()
            if not location:
                raise GivewayError("The worker process ended before it had loaded the flows.")
            self._supervise(Client(location), on_ready)
        finally:
            for child in self._children:
                child.kill_group()

    def _supervise(self, client: Client, on_ready: Callable[[Client], None]) -> None:
        _ = client.db
        presence = client.rendezvous.supervisors_lock()
        presence.acquire(shared=True, wait=True)
        candidate = Candidate(client, yields_to_supervisors=False)
        stopped = threading.Event()

        def stand_for_ever() -> None:
            while not stopped.is_set():
                if candidate.stand(wait=True):
                    candidate.await_end_of_term()
                stopped.wait(0.1)

        threading.Thread(target=stand_for_ever, name="giveway-election", daemon=True).start()
        try:
            on_ready(client)
            self._keep_children()
            self._drain()
        finally:
            stopped.set()
            presence.release()
            candidate.withdraw()

    def _keep_children(self) -> None:
        delay = 0.0
        while (dead := self._news.get()) is not None:
            self._bury(dead)
            is_steady = time.monotonic() - dead.began > _STEADY_AFTER
            delay = 0.0 if is_steady else min(delay * 2 + 0.05, _MAX_RESTART_DELAY)
            log.warning("A worker process ended (%s). Starting another.", _fate(dead.process))
            time.sleep(delay)
            self._children.append(self._spawn())

    def _drain(self) -> None:
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + self._grace + _KILL_AFTER
        with suppress(Empty):
            while self._children:
                dead = self._news.get(timeout=max(deadline - time.monotonic(), 0))
                if dead is None:
                    break
                self._bury(dead)

    def _spawn(self) -> _Child:
        return _Child(self._command, self._news.put)

    def _bury(self, child: _Child) -> None:
        self._children.remove(child)
        child.lifeline.close()


def _fate(process: "subprocess.Popen[bytes]") -> str:
    code = process.returncode
    return f"exit status {code}" if code >= 0 else f"{signal.strsignal(-code)}"


class Lifeline:
    """The child's end. Once it is made, the child and all it starts die with the supervisor."""

    def __init__(self) -> None:
        self._sock = socket.socket(fileno=int(os.environ.pop(_LIFELINE)))
        self._sock.set_inheritable(False)
        threading.Thread(target=self._watch, name="giveway-lifeline", daemon=True).start()

    def report_database(self, location: str) -> None:
        self._sock.sendall(os.fsencode(location) + b"\n")

    def _watch(self) -> None:
        with suppress(OSError):
            self._sock.recv(1)
        os.killpg(0, signal.SIGKILL)

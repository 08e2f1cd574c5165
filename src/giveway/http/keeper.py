"""Keeping one HTTP process answering, from the supervisor's side.

It is a process of its own because it imports the flows, and because requests must not share a GIL
with the scheduler. The socket stays open here, so while one process replaces another, connections
wait rather than fail.
"""

import json
import logging
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from giveway.common.errors import GivewayError
from giveway.operations import lifeline

log = logging.getLogger("giveway")

LAST_REQUESTS = 3  # seconds that requests get to finish when the process is told to stop

_ENDED, _STOP = "ended", "stop"
_MAX_RESTART_DELAY = 5.0

_News = SimpleQueue[tuple["_Process | None", str]]


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise GivewayError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def url_of(listener: socket.socket) -> str:
    """As seen from this machine."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Process:
    def __init__(self, command: list[str], listener: socket.socket, db: str, news: _News) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            # The database is not an argument, since a URL's password would show in `ps`.
            env = {**os.environ, "GIVEWAY_DB": db, lifeline.VARIABLE: str(theirs.fileno())}
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                env=env,
                pass_fds=[listener.fileno(), theirs.fileno()],
                start_new_session=True,
            )
        for target in (self._listen, self._reap):
            threading.Thread(target=target, args=(news,), daemon=True).start()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)

    def _listen(self, news: _News) -> None:
        with self._line, suppress(OSError, ValueError), self._line.makefile("rb") as lines:
            for line in lines:
                news.put((self, json.loads(line)[0]))

    def _reap(self, news: _News) -> None:
        self.popen.wait()
        self.kill()
        news.put((self, _ENDED))


class Keeper:
    def __init__(self, listener: socket.socket, command: list[str]) -> None:
        """`command` starts a process that takes hold of a `Lifeline` and answers on `listener`."""
        self._listener = listener
        self._command = command
        self._db = ""
        self._news: _News = SimpleQueue()
        self._alive: list[_Process] = []
        self._thread = threading.Thread(target=self._keep, name="giveway-http", daemon=True)

    def start(self, db: str) -> None:
        """Returns once requests are answered."""
        self._db = db
        self._spawn()
        early = []
        while (news := self._news.get())[1] != lifeline.WORKING:
            if news[1] == _ENDED:
                raise GivewayError("The HTTP process ended before it had answered a request.")
            early.append(news)
        for item in [news, *early]:
            self._news.put(item)
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._news.put((None, _STOP))
            self._thread.join()
        self._listener.close()
        for process in self._alive:
            process.popen.terminate()
        for process in self._alive:
            try:
                process.popen.wait(LAST_REQUESTS + 2)
            except subprocess.TimeoutExpired:
                process.kill()

    def _keep(self) -> None:
        """An outdated process answers until its successor is ready, which may be never."""
        serving: _Process | None = None
        coming: _Process | None = self._alive[0]
        delay = 0.0
        while (news := self._news.get())[1] != _STOP:
            process, word = news
            assert process is not None
            if word == lifeline.WORKING and process is coming:
                if serving is not None:
                    serving.popen.terminate()
                serving, coming, delay = coming, None, 0.0
            elif word == lifeline.OUTDATED and process is (serving or coming):
                if coming is not None:
                    coming.kill()
                coming = self._spawn()
            elif word == _ENDED:
                self._alive.remove(process)
                if process in (serving, coming):
                    log.warning("An HTTP process ended (status %s).", process.popen.returncode)
                    serving, coming = (None, coming) if process is serving else (serving, None)
                if serving is None and coming is None:
                    time.sleep(delay)
                    coming, delay = self._spawn(), min(delay * 2 + 0.1, _MAX_RESTART_DELAY)

    def _spawn(self) -> _Process:
        self._alive.append(_Process(self._command, self._listener, self._db, self._news))
        return self._alive[-1]

"""Keeps a worker's lease: from a thread, and while a step holds the GIL, from a small process.

That process renews only for a worker that is alive and not frozen. Both write to a file until when
the lease is sure to hold, so that the worker can tell before each step without a round trip.
"""

import json
import os
import select
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from giveway.common import forking, guardian
from giveway.common.errors import GivewayError

if TYPE_CHECKING:
    from giveway.store.folder import FileLock, RunFolder
    from giveway.store.postgres.database import Postgres

_STANDING = struct.Struct("dq")  # until when, on the monotonic clock; how often it has lapsed
_OVERDUE = 0.7  # of the lease is left when the thread has missed its turn


class KeptLease:
    def __init__(self, db: "Postgres", folder: "RunFolder", worker_id: str) -> None:
        self._db, self._worker_id = db, worker_id
        self._folder, self._name = folder, f"worker-{worker_id}"
        self._lock: FileLock | None = None
        self._trees = folder.trees_of(worker_id)
        self._keeper: subprocess.Popen[bytes] | None = None
        self._fd: int | None = None
        self._standing = (0.0, 0)  # as last read
        self._hiring = threading.Lock()
        self._closed = threading.Event()
        forking.disown_in_children(self)

    def open(self) -> None:
        from giveway.store.postgres import leases

        self._lock = self._folder.take(self._name, wait=True)
        assert self._lock is not None
        self._fd = os.open(self._lock.path, os.O_RDWR)
        until = time.monotonic() + leases.length()
        leases.renew_worker(self._db, self._worker_id)
        os.pwrite(self._fd, _STANDING.pack(until, 0), 0)
        self._hire()
        threading.Thread(target=self._keep_up, name="giveway-lease", daemon=True).start()

    def _keep_up(self) -> None:
        from giveway.store.postgres import leases

        while not self._closed.wait(leases.length() / 5):
            with self._hiring, suppress(GivewayError):
                if self._fd is not None and self._keeper is not None:
                    if self._keeper.poll() is not None:  # it was killed
                        self._hire()
                    _renew(self._db, self._worker_id, self._fd, leases.length())

    def _hire(self) -> None:
        from giveway.store.postgres import leases

        assert self._fd is not None
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[self._fd],
            start_new_session=True,
        )
        assert self._keeper.stdin is not None
        # By the pipe, since the URL may hold a password.
        brief = [self._db.location, self._worker_id, self._fd, str(self._trees), leases.length()]
        self._keeper.stdin.write(json.dumps([*brief, os.getpid()]).encode() + b"\n")
        self._keeper.stdin.flush()

    def lapses(self) -> int | None:
        if self._fd is None:
            return None
        until, lapses = self._standing
        if time.monotonic() >= until:  # till then it cannot lapse
            until, lapses = self._standing = _STANDING.unpack(os.pread(self._fd, _STANDING.size, 0))
        return int(lapses) if time.monotonic() < until else None

    def close(self) -> None:
        from giveway.store.postgres import leases

        self._closed.set()
        with self._hiring:
            if self._keeper is not None:
                self._keeper.kill()
                self._keeper.wait()
            self.disown()
            self._keeper = None
        with suppress(GivewayError):
            leases.end_worker(self._db, self._worker_id)
        self._folder.clear_away(self._name)
        if self._lock is not None:
            self._lock.release()

    def disown(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)
        if self._keeper is not None and self._keeper.stdin is not None:
            self._keeper.stdin.close()


def _renew(db: "Postgres", worker_id: str, fd: int, length: float) -> None:
    from giveway.store.postgres import leases

    asked = time.monotonic()
    leases.renew_worker(db, worker_id)
    until, lapses = _STANDING.unpack(os.pread(fd, _STANDING.size, 0))
    os.pwrite(fd, _STANDING.pack(asked + length, lapses + (time.monotonic() >= until)), 0)


def _stand_by(url: str, worker_id: str, fd: int, trees: str, length: float, pid: int) -> None:
    """It imports nothing until it is needed: psycopg would be three quarters of its memory."""

    @cache
    def db() -> "Postgres":
        from giveway.store.postgres.database import Postgres

        return Postgres(url, create=False, check=False)

    while not select.select([sys.stdin], [], [], length / 10)[0]:
        until, _ = _STANDING.unpack(os.pread(fd, _STANDING.size, 0))
        if until - time.monotonic() < _OVERDUE * length:
            import psutil

            with suppress(GivewayError, psutil.Error):
                if psutil.Process(pid).status() != psutil.STATUS_STOPPED:
                    _renew(db(), worker_id, fd, length)

    from giveway.store.folder import RunFolder
    from giveway.store.postgres import leases

    # Its programs first: once the lease is gone, its runs may resume on another machine.
    guardian.sweep(Path(trees))
    with suppress(GivewayError):
        leases.end_worker(db(), worker_id)
        RunFolder(Path(trees).parent).clear_away(f"worker-{worker_id}")


if __name__ == "__main__":
    # A service manager may send it to every process, and a worker that drains needs its lease.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if line := sys.stdin.readline():
        _stand_by(*json.loads(line))

"""How the processes of one SQLite database find each other: a socket and some file locks.

They live in a folder beside the database that only its owner can enter. The system drops a lock
when its process dies, so nothing here needs cleaning up after a crash.
"""

import fcntl
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from giveway.common import forking, guardian
from giveway.common.errors import StorageError

_MAX_ADDRESS = 100  # bytes; systems allow 104 or 108


class FileLock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._fd: int | None = None
        forking.disown_in_children(self)

    def acquire(self, *, shared: bool = False, wait: bool = False) -> bool:
        with _explained(self.path, "opened"):
            self._fd = os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(self._fd, mode if wait else mode | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            return False
        return True

    def release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)

    disown = release

    def is_held(self) -> bool:
        """Whether anyone else holds it."""
        taken = self.acquire()
        self.release()
        return not taken


class Rendezvous:
    def __init__(self, database: Path) -> None:
        self._folder = database.with_name(database.name + "-run")
        self._socket = self._folder / "scheduler.sock"

    def scheduler_lock(self) -> FileLock:
        return self._lock("scheduler")

    def supervisors_lock(self) -> FileLock:
        """Every supervisor holds it shared."""
        return self._lock("supervisors")

    def worker_lock(self, worker_id: str) -> FileLock:
        """Tells a new scheduler a worker that has yet to reconnect from a dead one."""
        return self._lock(f"worker-{worker_id}")

    def worker_is_alive(self, worker_id: str) -> bool:
        lock = self.worker_lock(worker_id)
        if lock.is_held():
            return True
        self.bury(worker_id)
        return False

    def trees_of(self, worker_id: str) -> Path:
        """Where a worker lists the programs that run for its steps."""
        return self._folder / f"worker-{worker_id}.trees"

    def bury(self, worker_id: str) -> None:
        """End what a worker has left running, before its runs and slots go to another."""
        guardian.sweep(self.trees_of(worker_id))
        self.worker_lock(worker_id).path.unlink(missing_ok=True)

    def listen(self) -> socket.socket:
        """For the holder of the scheduler's lock alone."""
        with _explained(self._socket, "created"), self._address() as address:
            self._socket.unlink(missing_ok=True)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(address)
            self._socket.chmod(0o600)
            listener.listen(1024)
        return listener

    def connect(self) -> socket.socket | None:
        """None when no scheduler is listening."""
        with _explained(self._socket, "opened"), self._address() as address:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(address)
            except OSError as error:
                connection.close()
                if isinstance(error, FileNotFoundError | ConnectionError):
                    return None
                raise
        return connection

    def _lock(self, name: str) -> FileLock:
        with _explained(self._folder, "created"):
            self._folder.mkdir(mode=0o700, exist_ok=True)
        return FileLock(self._folder / f"{name}.lock")

    @contextmanager
    def _address(self) -> Iterator[str]:
        if len(os.fsencode(self._socket)) <= _MAX_ADDRESS:
            yield str(self._socket)
            return
        with tempfile.TemporaryDirectory() as short:
            Path(short, "run").symlink_to(self._folder)
            yield f"{short}/run/{self._socket.name}"


@contextmanager
def _explained(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path} cannot be {verb}: {error.strerror or error}.") from None


def hang_up(connection: socket.socket) -> None:
    """Close a socket so that a thread blocked on it wakes."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()

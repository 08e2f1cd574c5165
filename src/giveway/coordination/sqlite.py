"""Coordination on one machine, through file locks and a socket beside the database."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from giveway.coordination.runtime_folder import RuntimeFolder
from giveway.store import schema
from giveway.store.sqlite.database import Sqlite

_SCHEDULER = "scheduler"  # This names its socket and its lock.
_SUPERVISORS = "supervisors"  # Every supervisor holds this lock in shared mode.


class LockTerm(NamedTuple):
    """The right to be the one scheduler. No other process can write as that meanwhile."""

    db: Sqlite
    listen: Callable[[], socket.socket]
    release: Callable[[], None]


class LockPresence:
    """A worker's proof of life, which outlasts its connection to any one scheduler."""

    lease = None  # The worker lives for as long as its process does.

    def __init__(self, folder: RuntimeFolder, name: str, is_supervisor: bool) -> None:
        self._folder, self._name, self._is_supervisor = folder, name, is_supervisor
        self._own_lock, self._supervisors_lock = folder.lock(name), folder.lock(_SUPERVISORS)

    def open(self, on_renewal: Callable[[], None]) -> None:
        self._own_lock.acquire()
        if self._is_supervisor:
            self._supervisors_lock.acquire(shared=True)

    def lapses(self) -> int:
        return 0

    def close(self) -> None:
        self._supervisors_lock.release()
        self._folder.remove(self._name)
        self._own_lock.release()


class LockCoordinator:
    """Elects the holder of a file lock, and takes a worker to be alive while it holds its own."""

    retry_interval = 0.005  # This many seconds pass between two tries to connect.

    def __init__(self, path: Path, *, create: bool) -> None:
        self.db = Sqlite(path, create=create)
        self.folder = RuntimeFolder(Path(f"{path}-run"))

    def elect(self, *, briefly: bool = False) -> LockTerm | None:
        """Begin a term, unless another process has one. A brief term does not listen."""
        lock = self.folder.lock(_SCHEDULER)
        if not lock.acquire(wait=False):
            return None
        with ExitStack() as undo:
            undo.callback(lock.release)
            with self.db.reading() as sql:
                schema.refuse_newer(sql, self.db.name)
            undo.pop_all()
        return LockTerm(self.db, self._listen, lock.release)

    def presence(self, worker_id: str, *, is_supervisor: bool = False) -> LockPresence:
        return LockPresence(self.folder, f"worker-{worker_id}", is_supervisor)

    def has_supervisor(self) -> bool:
        return bool(self.folder.lock(_SUPERVISORS).is_held(shared=True))

    def recent_workers(self) -> list[str]:
        """Return the ids of the workers that may be alive, even if no scheduler knows them."""
        locks = self.folder.path.glob("worker-*.lock")
        return [lock.stem.removeprefix("worker-") for lock in locks]

    def worker_is_alive(self, worker_id: str) -> bool:
        return bool(self.folder.lock(f"worker-{worker_id}").is_held())

    def connect(self) -> socket.socket | None:
        """Connect to the scheduler. Return None if none is listening."""
        return self.folder.connect(_SCHEDULER)

    def close(self) -> None:
        self.db.close()

    def _listen(self) -> socket.socket:
        self.db.preallocate_wal()
        return self.folder.listen(_SCHEDULER)

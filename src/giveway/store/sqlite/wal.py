"""Checkpoints, in place of SQLite's automatic ones, which have two weaknesses.

They never wait, so readers that always overlap let the write-ahead log grow for ever. And they run
beside other writers, where SQLite before 3.51.3 has a rare race that damages the database. Ours
ask for the write lock first, and then wait for those who read an old view.
"""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

USUAL_SIZE = 4 * 2**20  # bytes; a log that starts anew is cut to this, and then written over
_LARGE = 4 * USUAL_SIZE
_BLOCK = 4096
_LOOK_EVERY = 0.005  # seconds
_ONE_TRY = 20  # milliseconds
_PATIENCE = 1.0  # seconds for which readers may hold up the writer of a large log


class Wal:
    def __init__(self, database: Path, lock_wait: float) -> None:
        self._path = Path(f"{database}-wal")
        self._next_look = 0.0
        self._lock_wait = int(lock_wait * 1000)
        self._tried_at = 0  # its size at the last checkpoint, until it has started anew

    def grow(self) -> None:
        """Under the write lock. A commit that lengthens the file takes twice as long to sync.

        SQLite ignores what follows the last valid frame, and keeps no locks on this file.
        """
        with suppress(OSError), self._path.open("r+b", buffering=0) as log:
            # In small writes, or the system would cache and later sync it in large pieces.
            for _ in range((USUAL_SIZE - log.seek(0, os.SEEK_END)) // _BLOCK):
                log.write(bytes(_BLOCK))
            os.fsync(log.fileno())

    def trim(self, connection: sqlite3.Connection) -> None:
        """After a commit, which stands whatever happens here."""
        # Not after each: asking for a file's size makes the system's next write to it dearer.
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _LOOK_EVERY
        try:
            size = self._path.stat().st_size
        except OSError:
            return
        if size < self._tried_at:
            self._tried_at = 0
        # A long reader, such as a backup, costs a wait now and then, and not one at every commit.
        if size <= self._tried_at + (USUAL_SIZE if self._tried_at < _LARGE else _LARGE):
            return
        self._tried_at = size
        deadline = time.monotonic() + (0 if size < _LARGE else _PATIENCE)
        # Many short tries: one long one waits for a reader's place, which newer readers take over.
        connection.execute(f"PRAGMA busy_timeout = {_ONE_TRY}")
        try:
            with suppress(sqlite3.Error):  # a full disk, say, which the next commit will report
                while _is_held_up(connection) and time.monotonic() < deadline:
                    time.sleep(0.001)  # another process's checkpoint refuses ours without a wait
        finally:
            connection.execute(f"PRAGMA busy_timeout = {self._lock_wait}")


def _is_held_up(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()[0][0])

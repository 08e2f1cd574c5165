"""Ends the trees of a worker that has died.

A worker lists its live trees in a file. Two parties act on that list: the guardian, an idle shell
that wakes when its pipe from the worker closes; and the scheduler, before it gives the worker's
runs or slots to another. So the trees end although no scheduler is alive, or no guardian.
"""

import mmap
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from giveway.common import forking

MARKS = "GIVEWAY_TREE"  # the variable that marks a tree; a list, as a command may run a worker
_ROW = 64  # bytes
_BLANK_ROWS = (b" " * (_ROW - 1) + b"\n") * 64
_START_TIME_SLACK = 2.0  # seconds; the system gives start times relative to a rounded boot time
_WAIT_THEN_RUN = 'read dismissed || exec "$@"'


class Guardian:
    """Costs nothing until the worker starts its first tree."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        # Mapped, so that keeping it costs a step no system call.
        self._list: mmap.mmap | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        forking.disown_in_children(self)

    def watch(self, mark: str) -> None:
        """Before the tree is started, so that it is never unlisted."""
        with self._lock:
            if self._list is None or len(self._rows) * _ROW == len(self._list):
                self._lengthen()
            if self._process is None or self._process.poll() is not None:
                self._stand_guard()
            row = self._rows[mark] = self._free.pop() if self._free else len(self._rows)
            self._write(row, f"{mark} 0 0")

    def name_leader(self, mark: str, pid: int) -> None:
        """Once it has been started."""
        with self._lock:
            self._write(self._rows[mark], f"{mark} {pid} {time.time():.2f}")

    def forget(self, mark: str) -> None:
        with self._lock:
            if (row := self._rows.pop(mark, None)) is not None:
                self._write(row, "")
                self._free.append(row)

    def close(self) -> None:
        with self._lock:
            if self._process is not None:
                self._process.communicate(None if self._rows else b"\n")
                self._path.unlink(missing_ok=True)
            self.disown()

    def disown(self) -> None:
        if self._list is not None:
            self._list.close()
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
        self._list = self._process = None

    def _lengthen(self) -> None:
        with self._path.open("a+b", buffering=0) as file:
            file.write(_BLANK_ROWS)
            self._list = mmap.mmap(file.fileno(), 0)

    def _stand_guard(self) -> None:
        sweeper = [sys.executable, "-P", "-m", __name__, str(self._path)]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT_THEN_RUN, "giveway-guardian", *sweeper],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of what kills the worker's group
        )

    def _write(self, row: int, text: str) -> None:
        if self._list is not None:
            self._list[row * _ROW : (row + 1) * _ROW] = text.encode().ljust(_ROW - 1) + b"\n"


def sweep(path: Path) -> None:
    """Kill the trees that are listed there. Returns once they are dead."""
    try:
        rows = [row.split() for row in path.read_text(errors="replace").splitlines()]
    except FileNotFoundError:
        return
    if rows := [row for row in rows if len(row) == 3]:
        import psutil

        from giveway.common import trees

        sessions = []
        for _, pid, listed_at in rows:
            # After a reboot, or a long time, the id may be a stranger's.
            with suppress(psutil.Error, ValueError):
                began = psutil.Process(int(pid)).create_time()
                if int(pid) and abs(began - float(listed_at)) < _START_TIME_SLACK:
                    sessions.append(int(pid))
        trees.end(sessions, {mark for mark, _, _ in rows})
    path.unlink(missing_ok=True)


if __name__ == "__main__":
    sweep(Path(sys.argv[1]))

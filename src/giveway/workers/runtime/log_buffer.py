"""A run's output and progress, buffered until they are sent."""

import itertools
import threading
import time
from collections import defaultdict

import msgspec

from giveway.common import secrets
from giveway.common.checks import storable
from giveway.common.reports import LogLine

MAX_LINE = 2**20  # A line of more characters is split.
MAX_OUTPUT = 16 * 2**20  # An execution's output is cut after this many characters.
_KEPT_MASKERS = 256  # Flushed maskers are kept, as their steps may write the rest of a secret.
_LINE_COST = 32  # Empty lines count too.

_numbers = itertools.count(1)


class LogBuffer:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # A signal handler or a finaliser may print during a write.
        self._lines: list[LogLine] = []
        self._unfinished: dict[tuple[str | None, str], str] = {}
        self._maskers: dict[tuple[str | None, str], secrets.Masker] = defaultdict(secrets.Masker)
        self._room = MAX_OUTPUT
        self._sent_activity: tuple[object, ...] = ([], None)
        self.steps: list[str] = []  # These are in flight, the oldest first.
        self.progress: tuple[float, float | None] | None = None

    def write(self, step: str | None, source: str, text: str) -> None:
        with self._lock:
            if self._room < 0:
                return
            masker = self._maskers[step, source]
            self._split(step, source, masker.feed(text))
            if not masker.held:
                del self._maskers[step, source]

    def extend(self, lines: list[LogLine]) -> None:
        """Add lines from a runner's own buffer."""
        with self._lock:
            for line in lines:
                self._split(line.step, line.source, secrets.mask(line.text) + "\n")

    def take_unfinished(self, step: str | None, source: str) -> str:
        with self._lock:
            return self._unfinished.pop((step, source), "")

    def take(self, *, final: bool) -> tuple[list[LogLine], str | None]:
        """Return new lines, and the activity if it has changed. `final` ends unfinished lines."""
        with self._lock:
            for stream, masker in list(self._maskers.items()) if final else ():
                self._split(*stream, masker.flush())
            while len(self._maskers) > _KEPT_MASKERS and final:
                del self._maskers[next(iter(self._maskers))]
            while final and self._unfinished:
                (its_step, source), rest = self._unfinished.popitem()
                self._add(its_step, source, rest)
            lines, self._lines, steps = self._lines, [], self.steps
            if (steps, self.progress) == self._sent_activity:
                return lines, None
            self._sent_activity = (steps, self.progress)
            done, total = self.progress or (None, None)
            activity = {"step": next(iter(steps), None), "done": done, "total": total}
            others = {"other_steps": steps[1:]} if len(steps) > 1 else {}
            return lines, msgspec.json.encode({**activity, **others}).decode()

    def _split(self, step: str | None, source: str, text: str) -> None:
        text = self._unfinished.pop((step, source), "") + text[: max(self._room + 1, 0)]
        *lines, rest = text.split("\n")
        if len(rest) >= MAX_LINE:
            lines.append(rest)
        elif rest:
            self._unfinished[step, source] = rest
        for line in lines:
            for start in range(0, len(line) or 1, MAX_LINE):
                self._add(step, source, line[start : start + MAX_LINE].removesuffix("\r"))

    def _add(self, step: str | None, source: str, text: str) -> None:
        if self._room < 0:
            return
        self._room -= len(text) + _LINE_COST
        self._lines.append(LogLine(next(_numbers), time.time(), step, source, storable(text)))
        if self._room < 0:
            cut = f"[output cut: a run's log holds {MAX_OUTPUT // 2**20} MiB each time it executes]"
            self._lines.append(LogLine(next(_numbers), time.time(), step, "giveway", cut))

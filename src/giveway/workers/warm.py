"""Paused runs that keep their thread. The others cost a row, and are replayed when they resume."""

import time
from collections.abc import Iterator
from itertools import takewhile

from giveway.workers.execution import Execution

WARM_RUNS = 512
WARM_LOOPS = 32  # of `async def` flows: an event loop holds three file descriptors
WARM_SECONDS = 60.0


class WarmRuns:
    def __init__(self) -> None:
        # Since when each is paused, the longest first.
        self._threads: dict[Execution, float] = {}
        self._loops: dict[Execution, float] = {}
        # A timer of the flow's own lives only in its event loop, so these are never given up.
        self._timed: dict[Execution, float] = {}

    def __iter__(self) -> Iterator[Execution]:
        return iter([*self._threads, *self._loops, *self._timed])

    @property
    def may_cool(self) -> bool:
        return bool(self._threads or self._loops)

    def add(self, execution: Execution) -> Execution | None:
        """Answers the run that must make room, if one must."""
        branches, now = execution.branches, time.monotonic()
        if branches is not None and branches.has_timers:
            self._timed[execution] = now
            return None
        shelf, room = (self._threads, WARM_RUNS) if branches is None else (self._loops, WARM_LOOPS)
        shelf[execution] = now
        return next(iter(shelf)) if len(shelf) > room else None

    def discard(self, execution: Execution) -> None:
        for shelf in (self._threads, self._loops, self._timed):
            shelf.pop(execution, None)

    def cooled(self, now: float) -> list[Execution]:
        return [
            execution
            for shelf in (self._threads, self._loops)
            for execution, _ in takewhile(lambda item: now - item[1] >= WARM_SECONDS, shelf.items())
        ]

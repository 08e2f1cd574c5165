"""What runs did, as their events and their own code tell it."""

import threading
import time
from contextlib import contextmanager


def _last(run, kind):
    return next((event for event in reversed(run.events()) if event.kind == kind), None)


def lent_by(run):
    return _last(run, "dequeued").data["lent_by"]


def has_begun(run):
    return _last(run, "dequeued") is not None


def one_after_another(*runs):
    """Whether each began only after the one before it had ended."""
    marks = [_last(run, kind).seq for run in runs for kind in ("dequeued", "run_ended")]
    return marks == sorted(marks)


class Meter:
    """The most threads that were ever inside `occupied` at once."""

    def __init__(self):
        self._lock = threading.Lock()
        self._inside = self.peak = self.visits = 0

    @contextmanager
    def occupied(self):
        with self._lock:
            self._inside += 1
            self.visits += 1
            self.peak = max(self.peak, self._inside)
        try:
            time.sleep(0.001)  # gives an overlap the chance to show
            yield
        finally:
            with self._lock:
                self._inside -= 1

    def visit(self):
        with self.occupied():
            pass

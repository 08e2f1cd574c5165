"""Tests wait on conditions."""

import time

import giveway

LIMIT = 60  # seconds; only a failing test takes this long


def until(condition, what="the condition"):
    """The condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < LIMIT, f"gave up waiting for {what}"
        time.sleep(min(0.005 + waited / 8, 0.1))  # Asking takes CPU time from what is awaited.
    return value


def reaches(run, status):
    until(lambda: run.status == status, f"run {run.id} to be {status}")


class Latch:
    """Holds a step, in any process, until the test opens it."""

    def __init__(self, path):
        self.path = path

    def open(self):
        self.path.touch()

    def hold(self):
        while not self.path.exists():
            giveway.sleep(0.005)

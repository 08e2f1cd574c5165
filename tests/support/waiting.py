"""Tests wait on conditions."""

import time

import giveway

LIMIT = 60  # seconds; only a failing test takes this long


def until(condition, what="the condition"):
    """The condition's first true value."""
    deadline = time.monotonic() + LIMIT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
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

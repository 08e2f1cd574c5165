"""The flow or step that the present code belongs to, and interrupting it."""

from __future__ import annotations

import os
import threading
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from giveway.workers.execution import Execution


class Unwind(BaseException):
    """Takes a flow off its thread: it was stopped, or will be replayed later."""


class Interrupt(KeyboardInterrupt):
    """Raised inside code that has outstayed a stop or a timeout."""


class Scope:
    """A flow's body, or one attempt at a step."""

    __slots__ = (
        "_lock",
        "attempt",
        "deadline",
        "digest",
        "execution",
        "fired",
        "step",
        "thread",
        "told",
    )

    def __init__(
        self, execution: Execution, step: str | None, attempt: int, digest: str = ""
    ) -> None:
        self.execution = execution
        self.step = step
        self.attempt = attempt
        self.digest = digest  # of the step's arguments
        self.told = False
        self.deadline: float | None = None  # on the monotonic clock
        self.thread: int | None = None  # set while it may be interrupted
        self.fired = False
        self._lock = threading.Lock()

    def tell(self, grace: float) -> None:
        """Ask the code to end, and interrupt it if it has not within the grace period."""
        self.told = True
        deadline = time.monotonic() + grace
        self.deadline = min(self.deadline or deadline, deadline)

    def expose(self) -> None:
        self.thread = threading.get_ident()

    def shield(self) -> None:
        """After this returns, no interrupt lands. One may still land inside the call."""
        with self._lock:
            thread, self.thread = self.thread, None
            if self.fired and thread is not None:
                _raise_in(thread, None)

    def interrupt_if_late(self, now: float) -> bool:
        """Answers whether it did. Code is interrupted once."""
        if self.fired or self.deadline is None or now < self.deadline:
            return False
        with self._lock:
            if self.thread is None:
                return False
            self.told = self.fired = True
            _raise_in(self.thread, Interrupt)
        return True


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    """None withdraws an exception that has not landed yet."""
    import ctypes

    exception = None if error is None else ctypes.py_object(error)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)


CURRENT: ContextVar[Scope | None] = ContextVar("giveway", default=None)

# A process that a step forks is no part of the run. It has none of the worker's threads, so a
# lock that one of them held, or an answer that one of them would bring, would hang it.
os.register_at_fork(after_in_child=lambda: CURRENT.set(None))

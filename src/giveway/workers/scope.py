"""The flow or step that the present code belongs to, and interrupting it."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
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
        """On the exposed thread. No interrupt lands after it returns; one may inside the call."""
        with self._lock:
            thread, self.thread = self.thread, None
            if self.fired and thread is not None:
                # One that is still on its way is replaced by one that lands here. Withdrawing it
                # would leave Python 3.11 checking for it for ever, which hangs a debugger.
                with suppress(_Spent):
                    _raise_in(thread, _Spent)
                    while True:
                        pass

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


class _Spent(BaseException):
    pass


def _raise_in(thread: int, error: type[BaseException]) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))


CURRENT: ContextVar[Scope | None] = ContextVar("giveway", default=None)

# A process that a step forks is no part of the run. It has none of the worker's threads, so a
# lock that one of them held, or an answer that one of them would bring, would hang it.
os.register_at_fork(after_in_child=lambda: CURRENT.set(None))

"""Threads for runs. There is no upper limit: it would be a hidden second slot limit."""

import contextvars
import threading
from collections.abc import Callable
from queue import SimpleQueue

Job = Callable[[], None]

_KEPT_IDLE = 128


class Threads:
    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Job | None]] = []
        self._closed = False

    def submit(self, job: Job) -> None:
        try:
            self._idle.pop().put(job)
        except IndexError:
            inbox: SimpleQueue[Job | None] = SimpleQueue()
            inbox.put(job)
            threading.Thread(target=self._work, args=(inbox,), name="giveway", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().put(None)

    def _work(self, inbox: "SimpleQueue[Job | None]") -> None:
        while (job := inbox.get()) is not None:
            # A context of its own, so that one run's variables never reach the next.
            contextvars.Context().run(job)
            del job
            if self._closed or len(self._idle) >= _KEPT_IDLE:
                return
            self._idle.append(inbox)

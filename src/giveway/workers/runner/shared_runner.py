"""A runner for many runs at once: each on a thread, with one event loop for all async steps."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from giveway.common import reports
from giveway.common.status import Status
from giveway.workers.messages import TICK, Setup
from giveway.workers.replay import attempt
from giveway.workers.replay.execution import Execution
from giveway.workers.replay.history import History
from giveway.workers.replay.host import Link
from giveway.workers.runner.base import Runner
from giveway.workers.runtime.scope import Scope

if TYPE_CHECKING:
    from giveway.workers.replay.event_loop import EventLoop

T = TypeVar("T")

CROWDED_ABOVE = 1000  # With fewer runs a flow keeps its thread, to which its objects may be bound.
_SLEEP_FACTOR = 10  # The clock sleeps at least this many times as long as a tick takes.
_IDLE_TICKS = 20
_IDLE_TIMEOUT = 15.0  # While nothing executes, ticks at this interval evict paused runs.

_step_loops: list[EventLoop] = []
os.register_at_fork(after_in_child=_step_loops.clear)


class SharedRunner(Runner):
    interrupts_threads = False  # Its supervisor replaces it if code is stuck.

    def __init__(self, link: Link, history: History, setup: Setup) -> None:
        super().__init__(link, history, setup)
        self._busy = threading.Event()
        self._is_closed = False

    def open(self) -> None:
        threading.Thread(target=self._keep_time, name="giveway-clock", daemon=True).start()
        self.closing.callback(self.threads.close)
        self.closing.callback(self._stop_clock)

    def scopes(self) -> list[Scope]:
        """Return the scopes of the flows and steps that are executing."""
        with self.lock:
            return [scope for known in self._active for scope in (known.scope, *list(known.steps))]

    def start(self, execution: Execution) -> None:
        try:
            self.threads.submit(partial(attempt.execute, execution, self.ended))
        except RuntimeError as error:
            cause = f"The worker has no thread for this run ({error}). Give its queue fewer slots."
            run = execution.run_id, execution.epoch
            self.ended(execution, reports.Finish(*run, Status.FAILED, None, cause))

    def activate(self, execution: Execution) -> None:
        super().activate(execution)
        if not self._busy.is_set():
            self._busy.set()

    def is_crowded(self) -> bool:
        return len(self._executions) > CROWDED_ABOVE

    def flow_loop(self) -> EventLoop:
        from giveway.workers.replay.event_loop import EventLoop

        return EventLoop()

    def release_flow_loop(self, loop: EventLoop) -> None:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()

    def step_loop(self) -> EventLoop:
        """Return the process's one loop for steps, as its modules' clients are bound to it."""
        if not _step_loops:
            with self.lock:
                if not _step_loops:
                    _step_loops.append(loop := self.flow_loop())
                    threading.Thread(target=_run, args=(loop,), name="giveway", daemon=True).start()
        return _step_loops[0]

    def run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run an async subscriber on the loop for steps."""
        import asyncio

        return asyncio.run_coroutine_threadsafe(coroutine, self.step_loop()).result()

    def tick(self, now: float) -> None:
        """End code that is late, and send what has been logged."""
        with self.lock:
            active = list(self._active)
        for execution in active:
            for scope in (execution.scope, *list(execution.steps)):
                scope.interrupt_if_late(now)
            if execution.steps or execution.log is not None:
                execution.open_log().steps = execution.step_names()
                execution.send_log(final=False)

    def _stop_clock(self) -> None:
        self._is_closed = True
        self._busy.set()

    def _keep_time(self) -> None:
        idle_ticks, cost = 0, 0.0
        while not self._is_closed:
            self._busy.wait(_IDLE_TIMEOUT)
            time.sleep(max(TICK, cost * _SLEEP_FACTOR))
            began = time.thread_time()
            self.tick(time.monotonic())
            cost = time.thread_time() - began
            with self.lock:
                # The clock goes on for a while, since waking it would delay the run that does so.
                idle_ticks = 0 if self._active else idle_ticks + 1
                if idle_ticks > _IDLE_TICKS and not self._is_closed:
                    self._busy.clear()


def _run(loop: EventLoop) -> None:
    while True:
        with suppress(KeyboardInterrupt, SystemExit):  # A task of some step has raised it.
            loop.run_forever()

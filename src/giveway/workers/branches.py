"""The event loop of an `async def` flow.

Outcomes are handed to the flow one at a time, in their stored order, and only when every branch
has come to rest. So a replay interleaves its branches exactly as the first execution did. The
same moment of rest is when the run can pause.
"""

import asyncio
import contextvars
import heapq
import selectors
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from giveway.common import reports
from giveway.common.outcomes import Outcome
from giveway.workers import calls
from giveway.workers.execution import Execution, Leaving
from giveway.workers.scope import CURRENT, Interrupt, Scope, Unwind

Events = list[tuple[selectors.SelectorKey, int]]


class Branches(selectors.DefaultSelector):
    """The loop's selector, which is asked to block exactly when no branch can run."""

    def __init__(self, execution: Execution) -> None:
        super().__init__()
        self.execution = execution
        self.has_timers = False
        self._loop = asyncio.SelectorEventLoop(self)
        self._loop.set_exception_handler(_report_unless_leaving)
        self._main: asyncio.Task[Any] | None = None
        self._expected: dict[str, asyncio.Future[None]] = {}
        self._deliverable: list[tuple[int, str]] = []
        self._threads: set[threading.Event] = set()  # each is set when its step has returned
        self._after_replay: list[asyncio.Future[None]] = []
        self._standing_down = False
        self._cancelled = False
        execution.journal.on_news = self._take_note

    def run(self, body: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        async def main() -> calls.Came:
            self._main = asyncio.current_task()
            try:
                return await body(), None
            except Exception as error:
                return None, error  # raised through the loop, it would show the loop's frames

        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                value, error = runner.run(main())
        finally:
            # An interrupt may have cut the loop short. A step's thread still holds the slot.
            self.execution.scope.shield()
            for returned in list(self._threads):
                returned.wait()
        if error is not None:
            raise error
        return value

    def ring(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._cancel_if_leaving)

    async def outcome(self, name: str) -> Outcome:
        execution = self.execution
        turn = self._expected[name] = self._loop.create_future()
        if (stored := execution.journal.undelivered.get(name)) is not None:
            self._take_note(stored)
        try:
            await turn
        finally:
            del self._expected[name]
            execution.close_wait(name, is_over=False)
        return execution.journal.deliver(name)

    async def run_blocking(self, scope: Scope, body: Callable[[], Any]) -> calls.Came:
        came: asyncio.Future[calls.Came] = self._loop.create_future()
        context, returned = contextvars.copy_context(), threading.Event()

        def job() -> None:
            result = context.run(calls.run_exposed, scope, body)
            returned.set()
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(came.set_result, result)

        self.execution.worker.threads.submit(job)
        self._threads.add(returned)
        came.add_done_callback(lambda _: self._threads.discard(returned))
        try:
            return await asyncio.shield(came)
        except asyncio.CancelledError:
            # The step holds the run's slot for as long as its thread executes.
            scope.tell(self.execution.worker.stop_grace)
            while not came.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(came)
            if self.execution.leaving is None:
                raise
            return came.result()

    async def finish_replay(self) -> None:
        self._after_replay.append(turn := self._loop.create_future())
        await turn
        self.execution.check()

    async def stand_down(self) -> None:
        self._standing_down = True
        await self._loop.create_future()

    def select(self, timeout: float | None = None) -> Events:
        execution = self.execution
        # The loop's own bell matters only to a loop that blocks.
        events = super().select(0) if timeout != 0 or len(self.get_map()) > 1 else []
        if events or timeout == 0:
            return events
        if execution.leaving is not None or self._main is None or self._main.done():
            return super().select(timeout)
        execution.read_news()
        if self._deliver_one() or self._end_replay():
            return []
        if self._standing_down and not execution.steps:
            execution.leave(Leaving.HAND_BACK, execution.worker.stop_grace)
            return []
        self.has_timers, paused_at = timeout is not None, execution.epoch
        if not execution.report_waits(pause=bool(execution.open_waits) and not execution.steps):
            return [] if execution.has_news else super().select(timeout)
        events = super().select(timeout) if execution.pausing else []
        if execution.pausing and (execution.leaving is None or self.has_timers):
            # The flow's own timer or socket: its code may run only once it has its slots back.
            # If this worker leaves instead, another must replay the run to set its timers again.
            execution.worker.link.tell(reports.Wake(execution.run_id, paused_at))
            execution.await_resume()
        return events

    def _take_note(self, outcome: Outcome) -> None:
        self.execution.close_wait(outcome.name, is_over=True)
        if outcome.name in self._expected:
            heapq.heappush(self._deliverable, (outcome.seq, outcome.name))

    def _deliver_one(self) -> bool:
        while self._deliverable:
            turn = self._expected.get(heapq.heappop(self._deliverable)[1])
            if turn is not None and not turn.done():
                turn.set_result(None)
                return True
        return False

    def _end_replay(self) -> bool:
        turns = [turn for turn in self._after_replay if not turn.done()]
        self._after_replay.clear()
        for turn in turns:
            turn.set_result(None)
        return bool(turns)

    def _cancel_if_leaving(self) -> None:
        if self.execution.leaving is not None and self._main is not None and not self._cancelled:
            self._cancelled = True
            self._main.cancel()


def _report_unless_leaving(loop: asyncio.AbstractEventLoop, about: dict[str, Any]) -> None:
    """Every branch of a run that leaves ends in one of these, and nobody awaits it."""
    if not isinstance(about.get("exception"), Unwind | Interrupt):
        loop.default_exception_handler(about)


async def run_async_step(
    scope: Scope, body: Coroutine[Any, Any, Any], timeout: float | None
) -> calls.Came:
    outer = CURRENT.set(scope)
    limit = asyncio.timeout(timeout)
    try:
        async with limit:
            return await body, None
    except (Exception, SystemExit) as error:
        if limit.expired():
            scope.fired = True
            return None, Interrupt().with_traceback((error.__cause__ or error).__traceback__)
        return None, error
    finally:
        CURRENT.reset(outer)

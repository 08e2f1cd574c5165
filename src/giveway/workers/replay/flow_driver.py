"""How a flow's calls wait. This driver blocks, and `async_flows` has the one that suspends."""

import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from giveway.common.errors import Stopped
from giveway.common.outcomes import Outcome
from giveway.workers.runtime.code import ValueOrError, call_step
from giveway.workers.runtime.scope import Scope

if TYPE_CHECKING:
    from giveway.workers.replay.execution import Execution

T = TypeVar("T")

_MAX_SLEEP = 0.1  # A run that sleeps on its slot checks this often whether it must end.


class FlowDriver:
    """The driver of a `def` flow, which has one branch and blocks its thread to wait."""

    stop_error: type[Stopped] = Stopped

    def __init__(self, execution: "Execution") -> None:
        self.execution = execution

    async def outcome(self, name: str) -> Outcome | None:
        """Deliver a stored outcome, or that of an open wait, in its turn. A stop gives None."""
        execution, outcomes = self.execution, self.execution.outcomes
        while name not in outcomes.undelivered and not execution.stopped:
            if execution.report_waits(pause=not execution.steps):
                execution.await_resume()
            else:
                execution.await_outcomes()
            execution.check()
            execution.read_new_outcomes()
        execution.close_wait(name, is_over=True)
        return outcomes.deliver(name) if name in outcomes.undelivered else None

    async def run_blocking(self, scope: Scope, body: Callable[[], Any]) -> ValueOrError:
        return call_step(scope, body)

    async def sleep(self, seconds: float) -> None:
        """Sleep for at most that long, without pausing the run."""
        time.sleep(min(seconds, _MAX_SLEEP))

    async def finish_replay(self) -> None:
        """Let other branches take their stored outcomes first, since one may cancel this one."""

    async def await_other_steps(self) -> None:
        """Wait, in a stopped run, until the steps of other branches have ended."""

    async def move(self) -> None:
        """Begin no further step, since the run goes on elsewhere."""
        raise self.execution.hand_back()


def for_call(execution: "Execution", *, awaited: bool) -> FlowDriver:
    """Return the driver for a call. One that is not awaited blocks, even in an async flow."""
    branches = execution.branches
    return branches if awaited and isinstance(branches, FlowDriver) else FlowDriver(execution)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, as a call with a blocking driver, with no loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")

"""Steps, commands and waits, each taking effect once however often the flow replays.

They are written once, as coroutines over a `Port`. A blocking port never suspends, so `complete`
can drive them from plain code with no event loop.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

import msgspec

from giveway.common import reports
from giveway.common.commands import Change
from giveway.common.errors import InvalidInput, ReplayMismatch
from giveway.common.outcomes import CALL, STEP, Outcome, Result
from giveway.common.status import WaitKind
from giveway.common.values import digest, digest_matches
from giveway.workers import failures
from giveway.workers.code import Limit, StepCode
from giveway.workers.execution import Execution, Leaving, next_attempt_in
from giveway.workers.scope import CURRENT, Interrupt, Scope, Unwind

T = TypeVar("T")

_NAP = 0.1  # seconds between looks at whether a run that waits its turn must leave

# What a step's body came to. An exception is passed as a value, since a coroutine would turn
# `StopIteration` into something else.
Came = tuple[Any, BaseException | None]


class Port(Protocol):
    execution: Execution

    async def outcome(self, name: str) -> Outcome:
        """Deliver a stored outcome, or that of an open wait, in its turn."""

    async def run_blocking(self, scope: Scope, body: Callable[[], Any]) -> Came: ...

    async def finish_replay(self) -> None:
        """Let other branches take their stored outcomes first, since one may cancel this one."""

    async def stand_down(self) -> None:
        """The worker drains, so this branch starts no further step. Never returns."""


class Blocking:
    def __init__(self, execution: Execution) -> None:
        self.execution = execution

    async def outcome(self, name: str) -> Outcome:
        execution = self.execution
        while name not in execution.journal.undelivered:
            if execution.report_waits(pause=not execution.steps):
                execution.await_resume()
            else:
                execution.await_news()
            execution.check()
            execution.read_news()
        execution.close_wait(name, is_over=True)
        return execution.journal.deliver(name)

    async def run_blocking(self, scope: Scope, body: Callable[[], Any]) -> Came:
        return run_exposed(scope, body)

    async def finish_replay(self) -> None:
        pass  # there is no other branch

    async def stand_down(self) -> None:
        self.execution.leave(Leaving.HAND_BACK, self.execution.worker.stop_grace)
        raise Unwind


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")


def run_exposed(scope: Scope, body: Callable[[], Any]) -> Came:
    """Run a step's body on this thread, where its timeout can interrupt it."""
    outer = CURRENT.set(scope)
    try:
        try:
            scope.expose()
            return body(), None
        finally:
            scope.shield()
    except BaseException as error:
        return None, error
    finally:
        CURRENT.reset(outer)


async def step(port: Port, code: StepCode, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Came:
    execution = port.execution
    execution.check()
    journal = execution.journal
    fingerprint = digest((args, kwargs))
    name = journal.name(code.name, fingerprint)
    fresh: Came | None = None
    while name not in journal.undelivered:
        attempt = 1
        if (failed := journal.failed_attempts.get(name)) is not None:
            attempt = failed.attempt + 1
            await _back_off(port, failed)
        if journal.replays:
            await port.finish_replay()
        if code.limit is not None:
            await _await_turn(port, code.limit)
        if execution.worker.draining:
            await port.stand_down()
        journal.replays = 0
        execution.confirm()
        fresh = await _attempt(port, code, name, fingerprint, attempt, args, kwargs)
    outcome = await _deliver(port, name, fingerprint)
    if fresh is not None:
        return fresh
    if outcome.status is Result.DONE:
        return _load(execution, code, outcome), None
    return None, failures.thaw(outcome.value)


async def call(port: Port, label: str, arguments: object, command: Change) -> Any:
    """Have the scheduler carry out a command, and answer what it answered."""
    execution = port.execution
    execution.check()
    journal = execution.journal
    fingerprint = digest(arguments)
    name = journal.name(label, fingerprint)
    if name not in journal.undelivered:
        run, after = (execution.run_id, execution.epoch), journal.read_up_to
        answer = execution.ask(reports.Once(*run, after, name, fingerprint, command))
        journal.stored(msgspec.convert(answer, Outcome))
    return msgspec.json.decode((await _deliver(port, name, fingerprint)).value)


async def wait(port: Port, spec: reports.WaitSpec) -> Outcome:
    """`spec.name` is a label; it gets its count here."""
    port.execution.check()
    spec.name = port.execution.journal.name(spec.name, spec.digest)
    return await _wait(port, spec)


async def _wait(port: Port, spec: reports.WaitSpec) -> Outcome:
    if spec.name not in port.execution.journal.undelivered:
        port.execution.open_wait(spec)
    return await _deliver(port, spec.name, spec.digest)


async def _deliver(port: Port, name: str, fingerprint: str) -> Outcome:
    outcome = await port.outcome(name)
    if not digest_matches(outcome.digest, fingerprint):
        raise _mismatch(port.execution, name, "is called with other arguments than before")
    if outcome.kind == CALL and outcome.status is Result.FAILED:
        raise failures.thaw(outcome.value)
    return outcome


async def _back_off(port: Port, failed: Outcome) -> None:
    seconds = msgspec.json.decode(failed.value)["retry_after"]
    if seconds:
        name = f"{failed.name}.{failed.attempt}"
        await _wait(port, reports.WaitSpec(name, WaitKind.BACKOFF, seconds=seconds))


async def _await_turn(port: Port, limit: Limit) -> None:
    """The run counts as executing meanwhile: a turn that it had to resume for would be missed."""
    execution = port.execution
    holder, is_booked = Scope(execution, f"waiting for rate limit {limit.name!r}", 0), False
    execution.steps[holder] = None
    try:
        while not (is_booked or execution.worker.draining):
            delay, is_booked = execution.ask(
                reports.Permit(execution.run_id, execution.epoch, *limit)
            )
            turn = time.monotonic() + delay
            while (left := turn - time.monotonic()) > 0 and not execution.worker.draining:
                if isinstance(port, Blocking):
                    time.sleep(min(left, _NAP))
                else:
                    import asyncio

                    await asyncio.sleep(min(left, 10 * _NAP))
                execution.check()
    finally:
        del execution.steps[holder]


async def _attempt(
    port: Port,
    code: StepCode,
    name: str,
    fingerprint: str,
    attempt: int,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Came:
    """Run the step once, and store how it went."""
    execution = port.execution
    outcome = Outcome(0, name, STEP, fingerprint, Result.DONE, "", attempt, time.time())
    scope, tracer = Scope(execution, name, attempt, fingerprint), execution.code.tracer
    body = _body(port, code, scope, args, kwargs)
    value, error = await (body if tracer is None else tracer.step(scope, body))
    if error is not None and execution.leaving is not None:
        raise Unwind  # it failed because it was told to, and will run again if the run does
    rest = None
    if error is None:
        try:
            outcome.value, value = code.results.round_trip(value)
        except InvalidInput as unstorable:
            error = unstorable
    elif attempt <= code.retries:
        rest = next_attempt_in(error, attempt, code.backoff)
    if error is not None:
        outcome.status = Result.FAILED if rest is None else Result.RETRYING
        outcome.value = failures.freeze(error, rest)
    outcome.ended_at = time.time()
    run, after = (execution.run_id, execution.epoch), execution.journal.read_up_to
    outcome.seq = execution.ask(reports.Record(*run, after, outcome))
    execution.journal.stored(outcome)
    execution.check()
    return value, error


async def _body(
    port: Port, code: StepCode, scope: Scope, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Came:
    execution = port.execution
    execution.steps[scope] = None
    try:
        if code.is_async:
            from giveway.workers.branches import run_async_step

            value, error = await run_async_step(scope, code.function(*args, **kwargs), code.timeout)
        else:
            if code.timeout is not None:
                scope.deadline = time.monotonic() + code.timeout
            value, error = await port.run_blocking(scope, lambda: code.function(*args, **kwargs))
    finally:
        del execution.steps[scope]
    if scope.fired and isinstance(error, Interrupt):
        timeout = TimeoutError(f"step {code.name!r} took more than {code.timeout:g} s")
        return None, timeout.with_traceback(error.__traceback__)
    return value, error


def _load(execution: Execution, code: StepCode, outcome: Outcome) -> Any:
    try:
        return code.results.load(outcome.value)
    except InvalidInput as error:
        raise _mismatch(execution, outcome.name, f"has another result type now ({error})") from None


def _mismatch(execution: Execution, name: str, how: str) -> ReplayMismatch:
    """It sticks, so that no `except` in the flow can carry on with the wrong results."""
    execution.mismatch = ReplayMismatch(
        f"The replay of run {execution.run_id} no longer fits: {name} {how}. Either the flow was "
        "edited, or it reads a clock, a random number or other changing data outside a step, "
        "or a retry has mended a failure that it had caught. "
        f"To go on, use `giveway retry {execution.run_id} --from-step '{name}'`."
    )
    return execution.mismatch

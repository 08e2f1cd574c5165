"""Sending commands and waiting for runs: durably inside a flow, and directly anywhere else."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from giveway import operations
from giveway.common import secrets
from giveway.common.commands import Actor, Change
from giveway.common.errors import GivewayError
from giveway.common.outcomes import Result, Verdict
from giveway.common.values import digest
from giveway.common.waits import WaitKind, WaitSpec
from giveway.operations.client import Client
from giveway.operations.local_user import local_user
from giveway.operations.views import Snapshot
from giveway.workers import replay
from giveway.workers.replay import flow_driver
from giveway.workers.runtime.scope import CURRENT, ExecutionContext

log = logging.getLogger("giveway")

P = ParamSpec("P")
T = TypeVar("T")

_WARN_AFTER = 2.0  # seconds


def driver(*, awaited: bool = False) -> flow_driver.FlowDriver | None:
    """Return the run's driver in a flow's own code, and None in a step or outside a run."""
    scope = CURRENT.get()
    if scope is None or scope.step is not None:
        return None
    execution = scope.execution
    if not isinstance(execution, replay.execution.Execution) or execution.over:
        return None
    if threading.get_ident() != execution.thread:
        raise GivewayError(
            "Steps, starts and waits must be called on the flow's own thread, or a replay could "
            "not tell them apart. To overlap steps, write an `async def` flow and "
            "`await step.acall(...)`; or start child runs."
        )
    return flow_driver.for_call(execution, awaited=awaited)


def waiting_driver(call: str, *, awaited: bool) -> flow_driver.FlowDriver | None:
    found = driver(awaited=awaited)
    if found is not None and found.execution.branches is not None and not awaited:
        raise GivewayError(f"In an `async def` flow, use `await a{call}(...)` for `{call}(...)`.")
    return found


def required_driver(call: str, *, awaited: bool) -> flow_driver.FlowDriver:
    found = waiting_driver(call, awaited=awaited)
    if found is None:
        raise GivewayError(f"giveway.{call}() pauses a run, so only a flow's own code can call it.")
    return found


def actor() -> Actor:
    scope = CURRENT.get()
    return local_user("Python") if scope is None else Actor(f"run {scope.execution.run_id}")


def read(
    client: Client, view: Callable[Concatenate[Snapshot, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    return outlasting_outages(client, lambda: client.read(view, *args, **kwargs))


def outlasting_outages(client: Client, attempt: Callable[[], T]) -> T:
    """Make the attempt. In a run of that database, repeat it until an outage or the run ends."""
    scope = CURRENT.get()
    if scope is None or client.location != scope.execution.runner.database.location:
        return attempt()
    return replay.history.wait_out(attempt, scope.execution.run_id, scope.should_end)


def send(client: Client, label: str, arguments: object, command: Change) -> Any:
    """Send a command. In a flow it is sent once: a replay knows it by `label` and `arguments`."""
    _refuse_secrets(label, command)
    inside = driver()
    if inside is None:
        return client.send(command)
    _require_same_database(inside, client)
    return flow_driver.run_sync(replay.calls.call(inside, label, arguments, command))


async def asend(client: Client, label: str, arguments: object, command: Change) -> Any:
    _refuse_secrets(label, command)
    inside = driver(awaited=True)
    if inside is None:
        import asyncio

        return await asyncio.to_thread(client.send, command)
    _require_same_database(inside, client)
    return await replay.calls.call(inside, label, arguments, command)


async def verdicts(
    client: Client,
    call: str,
    run_ids: list[int],
    *,
    fail_fast: bool,
    timeout: float | None,
    release: bool,
    awaited: bool,
) -> list[Verdict] | None:
    """Return how the runs ended, or None at the timeout. This suspends only when `awaited`."""
    inside = waiting_driver(call, awaited=awaited)
    if inside is not None:
        _require_same_database(inside, client)
        # Formats 1 and 2 stored the first hash alone.
        fingerprint = f"{digest(run_ids)}+{digest((run_ids, fail_fast))}"
        spec = WaitSpec(call, WaitKind.RUNS, fingerprint, release, timeout, run_ids, fail_fast)
        outcome = await replay.calls.wait(inside, spec)
        if outcome.status is Result.TIMED_OUT:
            return None
        return msgspec.json.decode(outcome.value, type=list[Verdict])
    refuse_waiting_in_a_step(client)
    watch = partial(_watch, client, run_ids, timeout, fail_fast=fail_fast)
    return await wait_on_a_thread(watch) if awaited else watch()


def _watch(
    client: Client, run_ids: list[int], timeout: float | None, **options: Any
) -> list[Verdict] | None:
    if timeout is not None:
        return client.watch(run_ids, timeout=timeout, **options)
    if (ended := client.watch(run_ids, timeout=_WARN_AFTER, **options)) is not None:
        return ended
    if (run_id := operations.runs.first_without_worker(client, run_ids)) is not None:
        log.warning(
            "No worker is alive to take run %d. Run `giveway worker`, or call the flow itself.",
            run_id,
        )
    return client.watch(run_ids, timeout=None, **options)


def refuse_waiting_in_a_step(client: Client) -> None:
    scope = CURRENT.get()
    if scope and scope.step is not None and _is_database_of(scope.execution, client):
        raise GivewayError(
            "A step cannot wait for a run: it would keep its slot, and could deadlock. "
            "Wait in the flow, which lends its slot."
        )


async def wait_on_a_thread(wait: Callable[..., T]) -> T:
    """Call `wait(cancelled=event)` on a new thread. A few long waits would fill the loop's pool."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    cancelled, pool = threading.Event(), ThreadPoolExecutor(1)
    try:
        return await asyncio.wrap_future(pool.submit(wait, cancelled=cancelled))
    finally:
        cancelled.set()
        pool.shutdown(wait=False)


def _refuse_secrets(label: str, command: Change) -> None:
    if CURRENT.get() is not None:
        secrets.refuse(command, f"The call {label!r}")
    else:
        secrets.refuse_inherited(command)


def _is_database_of(execution: ExecutionContext, client: Client) -> bool:
    database = execution.runner.database
    if client.location == database.location:
        return True
    return database.name == outlasting_outages(client, lambda: client.db.name)


def _require_same_database(inside: flow_driver.FlowDriver, client: Client) -> None:
    here = inside.execution.runner.database.name
    if not _is_database_of(inside.execution, client):
        raise GivewayError(
            f"This run is in {here}, and cannot lend to or replay runs in {client.db.name}. "
            "Use the other database from a step."
        )

"""Dispatching, finishing and cancelling many tasks, each by the operation for one."""

from collections.abc import Callable, Iterable, Sequence

from giveway.common.commands import StopRuns
from giveway.common.errors import Deadlock, InvalidInput, NotFound, Refused
from giveway.common.status import ENDED, Status
from giveway.operations import runs, tasks
from giveway.operations.context import Context
from giveway.store import task_search
from giveway.store import tasks as stored
from giveway.store.tasks import Card as Card

Refusals = dict[int, str]  # These are the reasons, by task.

_STOPS_AT_ONCE = 200  # All other requests wait for a batch.


def chosen(context: Context, task_ids: Iterable[int]) -> list[Card]:
    """Return the tasks by their priority, and then the oldest first."""
    found = context.read(stored.by_ids, task_ids).values()
    return sorted(found, key=lambda task: (-task.priority, task.id))


def is_live(task: Card) -> bool:
    return task.run_status is not None and task.run_status not in ENDED


def dispatchable(found: Sequence[Card]) -> list[Card]:
    """Return the tasks with a flow and no live run, but leave steps to a plan that is found too."""
    runnable = {task.id for task in found if task.flow or task.default_flow}
    return [
        task
        for task in found
        if task.id in runnable and task.parent_id not in runnable and not is_live(task)
    ]


def dispatch(context: Context, found: Sequence[Card]) -> Refusals:
    return _each(found, lambda task_id: tasks.dispatch(context, task_id))


def mark_done(context: Context, found: Sequence[Card]) -> Refusals:
    """Mark the tasks done, and stop their runs."""

    def finish(task_id: int) -> None:
        # A plan may have queued it when the step before it was marked done.
        live = context.read(task_search.live_runs, [task_id])
        tasks.change(context, task_id, {"done": True})
        if live:
            runs.stop(context, live[task_id])

    _stop_runs(context, found)
    return _each(found, finish)


def cancel(context: Context, found: Sequence[Card]) -> Refusals:
    _stop_runs(context, found)
    return _each(found, lambda task_id: tasks.cancel(context, task_id))


def _stop_runs(context: Context, found: Sequence[Card]) -> None:
    """Stop the queued runs and then the others, so that none begins on what another frees."""
    live = sorted(filter(is_live, found), key=lambda task: task.run_status != Status.QUEUED)
    ids = [task.run_id for task in live if task.run_id is not None]
    for start in range(0, len(ids), _STOPS_AT_ONCE):
        context.send(StopRuns(ids[start : start + _STOPS_AT_ONCE], context.by, False))


def _each(found: Sequence[Card], change: Callable[[int], object]) -> Refusals:
    refused = {}
    for task in found:
        try:
            change(task.id)
        except (Deadlock, InvalidInput, NotFound, Refused) as error:
            refused[task.id] = str(error)
    return refused

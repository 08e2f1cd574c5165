"""Running an ended run again, and clearing the way for a flow's next attempt."""

import msgspec

from giveway.common.commands import RetryRun
from giveway.common.errors import GivewayError, Refused, unknown
from giveway.common.outcomes import CALL, LOOSE, Outcome, Result
from giveway.common.status import Status, WaitKind
from giveway.kernel import lifecycle
from giveway.kernel.model import Run
from giveway.scheduler.ledger import Ledger
from giveway.store import outcomes, runs, tasks


def retry(ledger: Ledger, command: RetryRun) -> None:
    run_id = command.run_id
    status = ledger.status_of(run_id)
    if ledger.state.is_live(run_id):
        raise Refused(f"Run {run_id} is {status}. Only a run that has ended can be retried.")
    if status is Status.DONE and not (command.fresh or command.from_step):
        raise Refused(f"Run {run_id} is done. To run it again, retry it fresh or from a step.")
    stored = outcomes.after(ledger.sql, run_id)
    first_dropped = 0 if command.fresh else _place_of(stored, command.from_step)
    run = _requeue(ledger, runs.by_ids(ledger.sql, ledger.state, [run_id])[0], str(command.by))
    rewind(ledger, run, first_dropped=first_dropped)


def rewind(
    ledger: Ledger, top: Run, *, first_dropped: int | None = None, not_before: float | None = None
) -> None:
    """Forget what went wrong in a live run, and queue its unlucky children again, at any depth."""
    ledger.flush()
    pending = [top]
    for run in pending:
        started = _keep_what_is_done(ledger, run, first_dropped if run is top else None)
        for child in runs.children(ledger.sql, ledger.state, run.id):
            unlucky = child.run.status is Status.FAILED or child.standing.with_parent
            if child.run.ended_at is None or not unlucky:
                continue
            if child.task_id is None:
                needed = child.run.id in started
            else:
                needed = tasks.get(ledger.sql, child.task_id).run_id == child.run.id
            if needed:
                try:
                    pending.append(_requeue(ledger, child, f"run {run.id}", not_before))
                except GivewayError:
                    continue  # its task has been dealt with in another way


def _place_of(stored: list[Outcome], step: str | None) -> int | None:
    if step is None:
        return None
    for outcome in stored:
        if step in (outcome.name, outcome.name.rpartition(LOOSE)[0], outcome.label):
            return outcome.seq
    raise unknown("stored step", step, {outcome.label for outcome in stored})


def _keep_what_is_done(ledger: Ledger, run: Run, first_dropped: int | None) -> set[int]:
    """Answers the ids of the children whose starts are kept."""
    started, dropped, loosened, has_failed = set(), [], {}, False
    for outcome in outcomes.after(ledger.sql, run.id):
        run.outcomes = max(run.outcomes, outcome.seq)
        has_failed |= outcome.status in (Result.FAILED, Result.TIMED_OUT)
        is_late = first_dropped is not None and outcome.seq >= first_dropped
        if is_late or outcome.status is not Result.DONE or outcome.kind == WaitKind.BACKOFF:
            dropped.append(outcome.seq)
            continue
        if has_failed and not outcome.is_loose:
            loosened[outcome.seq] = f"{outcome.name}{LOOSE}{outcome.seq}"
        if outcome.kind == CALL and outcome.name.startswith("start "):
            started.update(msgspec.json.decode(outcome.value))
    outcomes.remove(ledger.sql, run.id, dropped)
    outcomes.rename(ledger.sql, run.id, loosened)
    return started


def _requeue(ledger: Ledger, stored: runs.Stored, by: str, not_before: float | None = None) -> Run:
    state, old = ledger.state, stored.run
    run = Run(
        id=old.id,
        route=old.route,
        position=old.position,
        priority=old.priority,
        key=old.key,
        retries=old.retries,
        timeout=old.timeout,
        epoch=old.epoch,
        not_before=not_before,
    )
    if stored.task_id is not None:
        run.task = task = state.tasks.get(stored.task_id)
        if task is not None and task.run is not None:
            raise Refused(f"Task {task.id} already has a live run, {task.run.id}.")
        if task is None or task.done:
            raise Refused(f"Task {stored.task_id} is done. Reopen it first.")
    lifecycle.refuse_looping_retry(state, run)
    parent = state.runs.get(stored.parent_id or 0)
    if parent is not None and parent.ending is None and not stored.terms.detached:
        run.parent = parent
    run.position = lifecycle.next_position(state)
    runs.set_activity(ledger.sql, run.id, None)
    lifecycle.enqueue(state, run, {"retried_by": by})
    return run

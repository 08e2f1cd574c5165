"""Retrying and stopping all the runs that fit some filters.

The runs are chosen once, at the start, and then changed in batches, each in one transaction.
`among` limits the choice to the runs that a person has been shown.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from giveway.common import checks
from giveway.common.checks import MAX_ID
from giveway.common.commands import Change, RetryRuns, StopRuns
from giveway.common.errors import InvalidInput, unknown
from giveway.common.status import ENDED, Status
from giveway.operations import runs, search, workers
from giveway.operations.context import Context
from giveway.operations.views import flows
from giveway.operations.views.shapes import Doc
from giveway.store import families, searching
from giveway.store import runs as stored_runs
from giveway.store.database import Sql
from giveway.store.families import Member
from giveway.store.searching import Search

Progress = Callable[[int, int], object]  # It gets how many runs are dealt with, and of how many.

_RETRIES_AT_ONCE, _STOPS_AT_ONCE = 25, 200  # All other requests wait for a batch.
_WITHOUT_SCHEDULER = 1000  # Then each batch must load all live runs, and holds up no run.


class Refusal(TypedDict):
    run_id: int
    reason: str


class BulkChange(TypedDict):
    dry_run: bool
    count: Annotated[int, Doc("The runs that were chosen, without those that a parent reaches.")]
    run_ids: Annotated[list[int], Doc("Those that were changed, or in a dry run would be tried.")]
    refused: list[Refusal]
    failed_parents: NotRequired[
        Annotated[list[int], Doc("Of a retry: parents that do not fit, and so stay failed.")]
    ]


def retry(
    context: Context,
    filters: Mapping[str, object],
    fresh: object = False,
    from_step: object = None,
    latest: object = False,
    *,
    dry_run: object = False,
    progress: Progress | None = None,
    among: Container[int] | None = None,
) -> BulkChange:
    """Retry the topmost runs that fit, which retry their children. The default status is failed."""
    options = runs.retry_options(context, fresh, from_step, latest)
    wanted = _checked(context, "retry", filters, [Status.FAILED])
    if not options.latest and (live := set(wanted.statuses) - ENDED):
        raise InvalidInput(
            f"Only a run that has ended can be retried, not one that is {min(live)}."
        )

    def command(batch: Sequence[Member]) -> Change:
        return RetryRuns([(run.id, run.earlier_attempts) for run in batch], options)

    chosen = context.read(_choose, wanted, families.is_retried_with_parent, among)
    parents = context.read(stored_runs.statuses, {run.parent_id for run in chosen if run.parent_id})
    result = _change(context, chosen, command, _RETRIES_AT_ONCE, dry_run, progress)
    failed = {run_id for run_id, status in parents.items() if status is Status.FAILED}
    result["failed_parents"] = sorted(failed - {run.id for run in chosen})
    return result


def stop(
    context: Context,
    filters: Mapping[str, object],
    force: object = False,
    *,
    dry_run: object = False,
    progress: Progress | None = None,
    among: Container[int] | None = None,
) -> BulkChange:
    """Stop the topmost live runs that fit, which stop their attached children."""
    is_forced = checks.flag("force", force)
    wanted = _checked(context, "stop", filters, sorted(set(Status) - ENDED))
    if ended := ENDED.intersection(wanted.statuses):
        raise InvalidInput(f"Only a live run can be stopped, not one that is {min(ended)}.")

    def command(batch: Sequence[Member]) -> Change:
        return StopRuns([run.id for run in batch], context.by, is_forced)

    chosen = context.read(_choose, wanted, families.is_stopped_with_parent, among)
    # Queued runs go first, or they would begin on the slots that the others free.
    chosen.sort(key=lambda run: run.has_begun)
    return _change(context, chosen, command, _STOPS_AT_ONCE, dry_run, progress)


def _checked(
    context: Context, verb: str, filters: Mapping[str, object], default: list[Status]
) -> Search:
    wanted = search.checked(filters, context.client.now())
    columns = {name: value for name, value in wanted.columns.items() if name != "project"}
    if wanted._replace(columns=columns) == Search({}):
        example = "failed" if verb == "retry" else "queued"
        raise InvalidInput(
            f"Say which runs to {verb}, with a filter such as flow, label or since. "
            f"The status `{example}` alone takes every {example} run."
        )
    return wanted._replace(statuses=wanted.statuses or default)


def _choose(
    sql: Sql, wanted: Search, follows: Callable[[Member], bool], among: Container[int] | None
) -> list[Member]:
    ids = searching.newest_ids(sql, search.with_project_named(sql, wanted), None, MAX_ID)
    if not ids:
        for noun, known in zip(("flow", "queue"), flows.known_names(sql), strict=True):
            if (name := wanted.columns.get(noun)) is not None and name not in known:
                raise unknown(noun, str(name), known)
    return families.topmost(sql, [it for it in ids if among is None or it in among], follows)


def _change(
    context: Context,
    chosen: list[Member],
    command: Callable[[Sequence[Member]], Change],
    at_once: int,
    dry_run: object,
    progress: Progress | None,
) -> BulkChange:
    is_dry, done, refused = checks.flag("dry_run", dry_run), 0, dict[int, str]()
    while not is_dry:
        if progress is not None:
            progress(done, len(chosen))
        if done == len(chosen):
            break
        size = at_once if workers.has_scheduler(context.client) else _WITHOUT_SCHEDULER
        batch = chosen[done : done + size]
        refused.update(context.send(command(batch)))
        done += len(batch)
    return {
        "dry_run": is_dry,
        "count": len(chosen),
        "run_ids": sorted(run.id for run in chosen if run.id not in refused),
        "refused": [{"run_id": run_id, "reason": why} for run_id, why in sorted(refused.items())],
    }

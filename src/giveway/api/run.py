"""A handle on one run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

import msgspec

from giveway import operations
from giveway.api import awaiting, caller
from giveway.api.app_base import AppBase, Handle
from giveway.common import checks
from giveway.common.checks import Seconds
from giveway.common.errors import GivewayError, InvalidInput, RunFailed, RunStopped
from giveway.common.forms import Form
from giveway.common.outcomes import Verdict
from giveway.common.status import Status
from giveway.common.values import Codec
from giveway.operations import views
from giveway.operations.views.paging import Page, pages
from giveway.operations.views.shapes import View
from giveway.workers.replay.flow_driver import run_sync
from giveway.workers.runtime.scope import CURRENT

if TYPE_CHECKING:
    from giveway.common.files.file import File
    from giveway.kernel.why import Why

R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")

ANY_RESULT = Codec(Any, "The result", or_json=True)


class Event(msgspec.Struct, frozen=True):
    seq: int
    at: str
    run_id: int | None
    kind: str
    data: dict[str, Any]


class Run(Handle, Generic[R_co]):
    __slots__ = ("_results",)

    def __init__(self, app: AppBase, run_id: int, results: Codec = ANY_RESULT) -> None:
        self.app, self.id, self._results = app, run_id, results

    @property
    def status(self) -> Status:
        return Status(caller.read(self.app.client, views.runs.row_of, self.id).status)

    def info(self) -> View:
        """Return all that is known of the run, as `giveway show --json` prints it."""
        return caller.read(self.app.client, views.runs.get, self.id)

    def result(self, timeout: Seconds | None = None, *, release: bool = False) -> R_co:
        """Wait for the result, or raise `RunFailed`, `RunStopped` or `TimeoutError`."""
        results: list[R_co] = run_sync(_gather("result", [self], False, timeout, release, False))
        return results[0]

    @awaiting.required
    async def aresult(self, timeout: Seconds | None = None, *, release: bool = False) -> R_co:
        results: list[R_co] = await _gather("result", [self], False, timeout, release, True)
        return results[0]

    def stop(self, *, force: bool = False) -> None:
        """Stop this run and its attached children. It is `stopping` until all have cleaned up.

        `force` skips their cleanup, or ends it.
        """
        operations.runs.stop(self.app.context("stop run", self.id), self.id, force)

    def retry(
        self, fresh: bool = False, from_step: str | None = None, *, latest: bool = False
    ) -> Run[R_co]:
        """Queue the run again under the same id, keeping the steps and children that are done.

        `latest` moves it to its flow's present version. A queued or paused run is only moved.
        """
        context = self.app.context("retry run", self.id)
        operations.runs.retry(context, self.id, fresh, from_step, latest)
        return self

    def bump(self, *, now: bool = False) -> None:
        """Move a queued run to the front of its queue. `now` also ends its delay."""
        operations.runs.bump(self.app.context("bump run", self.id), self.id, now)

    def answer(self, value: object, question: str | None = None) -> None:
        """Answer the run's open question. With `question`, only if that is its id or name."""
        if caller.driver() is not None:
            raise GivewayError("Answer from a step: a replay of the flow would answer again.")
        operations.runs.answer(self.app.context(), self.id, value, question, Form.PYTHON)

    def why(self) -> Why:
        """Explain why the run has not ended. Printing it gives the summary."""
        from giveway.kernel.why import Why

        return msgspec.convert(operations.runs.why(self.app.context(), self.id), Why)

    def attempts(self) -> list[View]:
        """Return each attempt and retry, the oldest first, with its times and its outcome."""
        return self._all(views.history.attempts)

    def events(self) -> list[Event]:
        return msgspec.convert(self._all(views.history.events), list[Event])

    def steps(self) -> list[View]:
        return self._all(views.history.steps)

    def logs(self) -> list[View]:
        return self._all(views.history.logs)

    def files(self) -> list[File]:
        """Return the run's attachments, and the files in its parameters and results."""
        return operations.files.of_run(self.app.context(), self.id)

    def file(self, name: str) -> File:
        return operations.files.of_run(self.app.context(), self.id, [name])[0]

    def _all(self, view: Callable[..., Page[Any]]) -> list[View]:
        found = caller.read(self.app.client, lambda sql: [*pages(partial(view, sql, self.id))])
        return [item for page in found for item in page]

    def _value(self, verdict: Verdict) -> Any:
        if verdict.status is not Status.DONE:
            return verdict.as_error()
        with self.app.client.files():
            return self._results.load(verdict.result or "null")


def find_run(app: AppBase, run_id: int) -> Run[Any]:
    """Look a run up. If a flow's own code does that, the run is kept for the flow's replays."""
    client, scope = app.client, CURRENT.get()
    row = caller.read(client, views.runs.row_of, run_id)
    if scope and scope.step is None and client.location == scope.execution.runner.database.location:
        keep = partial(operations.runs.keep_for_replay, client, scope.execution.run_id, run_id)
        caller.outlasting_outages(client, keep)
    return handle_of(app, run_id, row.project, row.flow)


def handle_of(app: AppBase, run_id: int, project: str, flow: str) -> Run[Any]:
    """Return a handle that reads the result through its flow's hint, if the app has the flow."""
    code = app.flows.get(flow) if project == app.project else None
    return Run(app, run_id, code.results if code else ANY_RESULT)


@overload
def gather(
    runs: Iterable[Run[R]],
    return_exceptions: Literal[False] = False,
    *,
    timeout: Seconds | None = None,
    release: bool = False,
) -> list[R]: ...
@overload
def gather(
    runs: Iterable[Run[R]],
    return_exceptions: bool,
    *,
    timeout: Seconds | None = None,
    release: bool = False,
) -> list[R | RunFailed | RunStopped]: ...
def gather(
    runs: Iterable[Run[Any]],
    return_exceptions: bool = False,
    *,
    timeout: Seconds | None = None,
    release: bool = False,
) -> list[Any]:
    """Return the results in order. In a flow this pauses the run, which lends them its slot.

    It raises as soon as one of them fails or is stopped, unless `return_exceptions` is set.
    """
    return run_sync(_gather("gather", runs, return_exceptions, timeout, release, False))


@overload
async def agather(
    runs: Iterable[Run[R]],
    return_exceptions: Literal[False] = False,
    *,
    timeout: Seconds | None = None,
    release: bool = False,
) -> list[R]: ...
@overload
async def agather(
    runs: Iterable[Run[R]],
    return_exceptions: bool,
    *,
    timeout: Seconds | None = None,
    release: bool = False,
) -> list[R | RunFailed | RunStopped]: ...
@awaiting.required
async def agather(
    runs: Iterable[Run[Any]],
    return_exceptions: bool = False,
    *,
    timeout: Seconds | None = None,
    release: bool = False,
) -> list[Any]:
    return await _gather("gather", runs, return_exceptions, timeout, release, True)


async def _gather(
    call: str,
    given: Iterable[Run[Any]],
    return_exceptions: bool,
    timeout: Seconds | None,
    release: bool,
    awaited: bool,
) -> list[Any]:
    if isinstance(given, Run):
        raise InvalidInput("gather takes one list of runs: `gather([a, b])`.")
    handles = list(given)
    seconds = checks.optional_seconds("timeout", timeout)
    release = checks.flag("release", release)
    for run in handles:
        if not isinstance(run, Run):
            raise InvalidInput(
                f"gather takes runs, as `flow.start(...)` returns them, not {type(run).__name__}."
            )
        if run.app is not handles[0].app and run.app.db != handles[0].app.db:
            raise InvalidInput("gather takes runs of one database.")
    if not handles:
        return []
    verdicts = await caller.verdicts(
        handles[0].app.client,
        call,
        list(dict.fromkeys(run.id for run in handles)),
        fail_fast=not return_exceptions,
        timeout=seconds,
        release=release,
        awaited=awaited,
    )
    if verdicts is None:
        which = f"Run {handles[0].id} has" if len(handles) == 1 else "The runs have"
        raise TimeoutError(f"{which} not ended after {seconds:g} s.")
    for verdict in () if return_exceptions else verdicts:
        if verdict.status is not Status.DONE:
            raise verdict.as_error()
    by_id = {verdict.run_id: verdict for verdict in verdicts}
    return [run._value(by_id[run.id]) for run in handles]

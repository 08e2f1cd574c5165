"""Tasks. Inside a flow each call takes effect once, however often the flow replays."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from giveway import operations
from giveway.api import caller, importing, step_keys
from giveway.api.app_base import AppBase, Handle
from giveway.api.flow import Flow, name_in
from giveway.api.run import Run, find_run, handle_of
from giveway.api.step import unwrap
from giveway.common import checks
from giveway.common.checks import MAX_ID, checked_id
from giveway.common.errors import InvalidInput
from giveway.common.forms import Form
from giveway.common.stored import plain_json
from giveway.common.task_content import GivenLabels
from giveway.common.values import Codec
from giveway.operations import parameters, views
from giveway.operations.context import Context
from giveway.operations.views.shapes import View
from giveway.workers import replay
from giveway.workers.replay import flow_driver
from giveway.workers.runtime.code import StepCode
from giveway.workers.runtime.scope import CURRENT

if TYPE_CHECKING:
    from giveway.operations.task_files import ImportReport
    from giveway.operations.tasks import TaskFields
    from giveway.operations.views.tasks import Comment, TaskFilters


class Task(Handle):
    __slots__ = ()

    @property
    def title(self) -> str:
        return caller.read(self.app.client, views.tasks.row_of, self.id).title

    @property
    def description(self) -> str:
        return caller.read(self.app.client, views.tasks.description_of, self.id)

    @property
    def labels(self) -> dict[str, str]:
        return caller.read(self.app.client, views.tasks.labels_of, self.id)

    @property
    def is_done(self) -> bool:
        return caller.read(self.app.client, views.tasks.row_of, self.id).done_at is not None

    @property
    def is_cancelled(self) -> bool:
        return caller.read(self.app.client, views.tasks.row_of, self.id).cancelled_at is not None

    @property
    def run(self) -> Run[Any] | None:
        """Return its live run, or else its latest."""
        run_id = caller.read(self.app.client, views.tasks.row_of, self.id).run_id
        return None if run_id is None else find_run(self.app, run_id)

    def info(self) -> View:
        """Return all that is known of the task, as `giveway task show --json` prints it."""
        return caller.read(self.app.client, views.tasks.get, self.id)

    def update(self, *, expected: TaskFields | None = None, **fields: Any) -> str | None:
        """Change the given fields. Return a note if its live run keeps the old values.

        It raises `Refused` if a field in `expected` has another value by now.
        """
        known = operations.tasks.TaskFields.__annotations__.keys() - {"done"}
        checks.options("`update`", fields, known)
        changes: Any = dict(fields)
        if "flow" in fields:
            changes["flow"] = name_in(self.app, fields["flow"])
        if fields.get("parent") is not None:
            changes["parent"] = _id(fields["parent"])
        # The values may come from reading the task, which a replay finds changed.
        context = self.app.context("update task", (self.id, sorted(fields)))
        return operations.tasks.change(context, self.id, changes, Form.PYTHON, expected=expected)

    def comment(self, text: str) -> int:
        """Add a comment, and return its number. A step adds the same text only once."""
        context = self.app.context("comment on task", self.id)
        return operations.tasks.comment(context, self.id, text, _step_key(self.app, context))

    def comments(self) -> list[Comment]:
        """Return all its comments, the oldest first."""
        return caller.read(self.app.client, views.tasks.comments, self.id, None, MAX_ID)["items"]

    def blocked_by(self, other: Task | int, *, remove: bool = False) -> Task:
        """Make this task wait on the other, which a Wait in its run then queues."""
        return self._relate("blocked_by", other, remove)

    def blocks(self, other: Task | int, *, remove: bool = False) -> Task:
        return self._relate("blocks", other, remove)

    def follows(self, other: Task | int, *, remove: bool = False) -> Task:
        """Make this task wait on the other, and leave starting it to someone else."""
        return self._relate("follows", other, remove)

    def dispatch(self) -> Run[Any]:
        """Queue a run of the task, or return the live one that it has."""
        run_id = operations.tasks.dispatch(self.app.context("dispatch task", self.id), self.id)
        row = caller.read(self.app.client, views.runs.row_of, run_id)
        return handle_of(self.app, run_id, row.project, row.flow)

    def done(self) -> None:
        operations.tasks.change(self.app.context("finish task", self.id), self.id, {"done": True})

    def cancel(self) -> None:
        """Stop its run, and have its plan skip it. What it blocks goes on waiting."""
        operations.tasks.cancel(self.app.context("cancel task", self.id), self.id)

    def reopen(self) -> None:
        operations.tasks.change(self.app.context("reopen task", self.id), self.id, {"done": False})

    def _relate(self, how: str, other: Task | int, remove: bool) -> Task:
        operations.tasks.relate(self.app.context("relate task"), self.id, how, _id(other), remove)
        return self


class Tasks:
    """`app.tasks`."""

    def __init__(self, app: AppBase) -> None:
        self._app = app

    def create(
        self,
        title: str,
        flow: Flow[..., Any] | str | None = None,
        params: Mapping[str, Any] | None = None,
        queue: str | None = None,
        parent: Task | int | None = None,
        branch: str | None = None,
        *,
        key: str | int | None = None,
        description: str | None = None,
        labels: GivenLabels | None = None,
        priority: int = 0,
        blocks: Iterable[Task | int] = (),
        blocked_by: Iterable[Task | int] = (),
        follows: Iterable[Task | int] = (),
    ) -> Task:
        """Create a task and its relations in one step. With no flow, it uses the project's.

        If a task has the `key` already, that one gains the relations and is returned. In a step
        the key has a default, so that a repeated step adds nothing twice.
        """
        importing.refuse_while_loading("add a task")
        app, name, plan = (
            self._app,
            name_in(self._app, flow),
            None if parent is None else _id(parent),
        )
        identity = (
            None if caller.driver() is None else (title, name, self._plain(name, params), plan)
        )
        given = {"blocks": blocks, "blocked_by": blocked_by, "follows": follows}
        task_id = operations.tasks.create(
            context := app.context("create task", identity),
            app.project,
            operations.tasks.TaskFields(
                title=title, flow=name, params=params, queue=queue, parent=plan, branch=branch
            )
            | {"priority": priority, "description": description, "labels": labels},
            {how: map(_id, others) for how, others in given.items()},
            Form.PYTHON,
            key=key,
            step_key=_step_key(app, context),
        )
        return Task(app, task_id)

    def get(self, task_id: int) -> Task:
        return Task(self._app, caller.read(self._app.client, views.tasks.row_of, task_id).id)

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        flow: Flow[..., Any] | str | None = None,
        plan_flow: Flow[..., Any] | str | None = None,
        queue: str | None = None,
        plan: str | None = None,
        params: Mapping[str, str] | None = None,
        prefix: str | None = None,
        format: str | None = None,
        overwrite: bool = False,
        dry_run: bool = False,
    ) -> ImportReport:
        """Do as `giveway task import` does. `params` names the field that gives each parameter."""
        importing.refuse_while_loading("add a task")
        app, files = self._app, operations.task_files
        flows = name_in(app, flow), name_in(app, plan_flow)
        defaults = files.Defaults(*flows, queue, plan, params or {}, prefix, format)

        def carry_out() -> ImportReport:
            context = app.context("import tasks")
            step_key = _step_key(app, context)
            try:
                file = Path(path).open("rb")  # noqa: SIM115
            except OSError as error:
                raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
            with file:
                return files.add(
                    context,
                    app.project,
                    file,
                    defaults,
                    overwrite=overwrite,
                    dry_run=dry_run,
                    step_key=step_key,
                )

        if (driver := caller.driver()) is None:
            return carry_out()
        # It reads a file and the board, so in a flow it is a step.
        code = StepCode("import tasks", carry_out, False, Codec(dict[str, Any], "A report"), 0, 1)
        report: ImportReport = unwrap(flow_driver.run_sync(replay.calls.step(driver, code, (), {})))
        return report

    def list(
        self,
        *,
        parent: Task | int | None = None,
        done: bool | None = None,
        cancelled: bool | None = None,
        ready: bool | None = None,
        key: str | int | None = None,
        label: GivenLabels | None = None,
        search: str | None = None,
    ) -> list[Task]:
        """Return the project's tasks that fit, the oldest first, or ready ones by priority."""
        app, plan = self._app, None if parent is None else _id(parent)
        filters: TaskFilters = {"parent": plan, "key": key, "label": label, "search": search}
        filters |= {"done": done, "cancelled": cancelled, "ready": ready}
        found = app.context().read(views.tasks.rows, app.project, filters, None, MAX_ID)
        return [Task(app, row.id) for row in found]

    def _plain(self, flow: str | None, params: Mapping[str, Any] | None) -> object:
        """Return the parameters that a replay compares, without the changeable default flow."""
        code = self._app.flows.get(flow or "")
        store = code.parameters.store if code else parameters.store_unchecked
        return json.loads(plain_json(store(params or {}, Form.PYTHON)))


def _step_key(app: AppBase, context: Context) -> str | None:
    """Return the key of the step that calls, and name a shell step's run as the one who asks."""
    if (scope := CURRENT.get()) is not None:
        return None if scope.step is None else step_keys.of(scope)
    # A step may run tests, which make the same tasks many times in databases of their own.
    if os.environ.get("GIVEWAY_DB") != app.db:
        return None
    return operations.calling_step.adopt(context, operations.calling_step.from_environment())


def _id(task: Task | int) -> int:
    return task.id if isinstance(task, Task) else checked_id("task", task)

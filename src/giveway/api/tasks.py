"""The board. Inside a flow each call takes effect once, however often the flow replays."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from giveway.api import caller, importing
from giveway.api.run import Run
from giveway.common import checks, commands
from giveway.common.errors import InvalidInput
from giveway.common.status import Relation
from giveway.common.stored import plain_json
from giveway.common.values import Codec
from giveway.operations import control
from giveway.operations.views import projects, runs, tasks
from giveway.operations.views.shapes import MAX_ID, View

if TYPE_CHECKING:
    from giveway.api.app import App
    from giveway.api.flow import Flow

_ANY_PARAMS = Codec(dict[str, Any], "The parameters of the task")


class Task:
    __slots__ = ("app", "id")

    def __init__(self, app: App, task_id: int) -> None:
        self.app = app
        self.id = task_id

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and (self.id, self.app.db) == (other.id, other.app.db)

    def __hash__(self) -> int:
        return hash(self.id)

    def _fingerprint(self) -> int:
        return self.id

    @property
    def title(self) -> str:
        return caller.read(self.app.client, tasks.row_of, self.id).title

    @property
    def is_done(self) -> bool:
        return caller.read(self.app.client, tasks.row_of, self.id).done_at is not None

    @property
    def run(self) -> Run[Any] | None:
        """Its live run, else its latest."""
        run_id = caller.read(self.app.client, tasks.row_of, self.id).run_id
        return None if run_id is None else self.app.run(run_id)

    def info(self) -> View:
        """All that is known of the task, as `giveway task show --json` prints it."""
        return caller.read(self.app.client, tasks.get, self.id)

    def blocked_by(self, other: Task | int, *, remove: bool = False) -> Task:
        """This task waits on the other, and a Wait in its run queues it. Raises `Deadlock`."""
        return self._relate(_id(other), Relation.BLOCKS, self.id, remove)

    def blocks(self, other: Task | int, *, remove: bool = False) -> Task:
        return self._relate(self.id, Relation.BLOCKS, _id(other), remove)

    def follows(self, other: Task | int, *, remove: bool = False) -> Task:
        """This task waits on the other, and leaves starting it to someone else."""
        return self._relate(self.id, Relation.FOLLOWS, _id(other), remove)

    def dispatch(self) -> Run[Any]:
        """Queue a run of the task, or answer with the live one that it has."""
        project, name = caller.read(self.app.declared_client(), tasks.flow_of, self.id)
        own = self.app.flows.get(name or "") if project == self.app.project else None
        command = commands.DispatchTask(self.id, caller.actor(), own.spec if own else None)
        run_id = self._send("dispatch", self.id, command)
        return self.app.handle_of(caller.read(self.app.client, runs.row_of, run_id))

    def done(self) -> None:
        self._send("finish", self.id, commands.UpdateTask(self.id, {"done": True}, caller.actor()))

    def reopen(self) -> None:
        self._send("reopen", self.id, commands.UpdateTask(self.id, {"done": False}, caller.actor()))

    def _relate(self, task_id: int, kind: Relation, other_id: int, remove: bool) -> Task:
        command = commands.Relate(task_id, kind, other_id, checks.flag("remove", remove))
        self._send("relate", command, command)
        return self

    def _send(self, verb: str, arguments: object, command: commands.Change) -> Any:
        return caller.send(self.app.declared_client(), f"{verb} task", arguments, command)


class Board:
    """`app.tasks`."""

    def __init__(self, app: App) -> None:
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
        blocks: Iterable[Task | int] = (),
        blocked_by: Iterable[Task | int] = (),
        follows: Iterable[Task | int] = (),
    ) -> Task:
        """The task and its relations are made in one step. With no flow, it uses the project's."""
        importing.refuse_while_loading("add a task")
        app = self._app
        name = app.name_of(flow)
        control.task_fields({"title": title, "flow": name, "queue": queue, "branch": branch})
        stored = self._params(name, params or {})
        new = commands.NewTask(
            title,
            name,
            stored if name or not params else self._params(self._default_flow(), params),
            queue,
            None if parent is None else _id(parent),
            branch,
            blocks=[_id(other) for other in blocks],
            blocked_by=[_id(other) for other in blocked_by],
            follows=[_id(other) for other in follows],
        )
        # The default flow may change before a replay, so it has no part in this.
        arguments = (title, name, json.loads(plain_json(stored)), new.parent)
        command = commands.CreateTasks(app.project, [new])
        return Task(app, caller.send(app.declared_client(), "create task", arguments, command)[0])

    def get(self, task_id: int) -> Task:
        return Task(self._app, caller.read(self._app.client, tasks.row_of, task_id).id)

    def list(self, *, parent: Task | int | None = None, done: bool | None = None) -> list[Task]:
        """The project's tasks, the oldest first."""
        plan = None if parent is None else _id(parent)
        done = None if done is None else checks.flag("done", done)
        found = caller.read(
            self._app.declared_client(), tasks.rows, self._app.project, plan, done, 0, MAX_ID
        )
        return [Task(self._app, row.id) for row in found]

    def _default_flow(self) -> str | None:
        app = self._app
        return caller.read(app.declared_client(), projects.find, app.project).default_flow

    def _params(self, flow: str | None, params: Mapping[str, Any]) -> str:
        """Those of a flow whose code is elsewhere are checked when it runs."""
        known = self._app.flows.get(flow or "")
        return known.parameters.from_call((), params) if known else _ANY_PARAMS.dump(params)


def _id(task: Task | int) -> int:
    if isinstance(task, Task):
        return task.id
    if isinstance(task, bool) or not isinstance(task, int) or not 0 < task < MAX_ID:
        raise InvalidInput(f"Expected a task or its id, not {task!r}.")
    return task

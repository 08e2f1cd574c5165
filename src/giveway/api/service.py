"""What a signed-in user can have done, in plain calls that the API, the pages and MCP share."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from giveway.api import webhooks
from giveway.api.flow import Flow
from giveway.common import commands
from giveway.common.catalog import FlowSpec
from giveway.common.errors import InvalidInput, NotFound
from giveway.common.status import Relation, Role
from giveway.common.stored import plain_json, with_corrections_of
from giveway.common.values import Codec
from giveway.operations import answering, control, starting
from giveway.operations.client import Client
from giveway.operations.users import Identity
from giveway.operations.views import flows, projects, queues, runs, tasks
from giveway.operations.views.shapes import View
from giveway.store import catalog
from giveway.store.database import Sql

P = ParamSpec("P")
T = TypeVar("T")

_ANY_PARAMS = Codec(dict[str, Any], "The parameters")


class Service:
    """Each change answers the view that follows it.

    A route checks the role that it always needs. One that depends on the input is checked here.
    """

    def __init__(
        self, client: Client, loaded: Iterable[Flow[..., Any]], broken: Collection[str] = ()
    ) -> None:
        """`broken` names the files, or the module, that this process could not load."""
        self.client = client
        self._broken = broken
        self.code = {(flow.spec.project, flow.spec.name): flow for flow in loaded}

    def read(self, view: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self.client.read(view, *args, **kwargs)

    def is_degraded(self) -> bool:
        """Whether a file of flows on this machine does not load, here or in a worker."""
        reported = self.read(catalog.broken_files)
        return bool(self._broken) or any(Path(file).is_file() for file in reported)

    def flow_named(self, project: str, flow: str) -> tuple[str, str]:
        """The names of a project and a flow, each given by name or id."""
        if (project, flow) in self.code:
            return project, flow
        with self.client.reading() as sql:
            name, known = projects.find(sql, project).name, catalog.flows(sql)
            if (name, flow) in known:
                return name, flow
            by_id = {str(stored.id): key[1] for key, stored in known.items() if key[0] == name}
            return name, flows.find(sql, name, by_id.get(flow, flow)).spec.name

    def create_project(self, name: str, slots: int | None, default_flow: str | None) -> View:
        return self._save_project(control.save_project(name, slots, default_flow, must_be_new=True))

    def change_project(self, project: str, changes: Mapping[str, Any]) -> View:
        name = self.read(projects.find, project).name
        if changes.get("name") not in (None, name):
            raise InvalidInput(f"Project {name!r} cannot be renamed: its flows' code names it.")
        flow = (changes["default_flow"] or "") if "default_flow" in changes else None
        return self._save_project(control.save_project(name, changes.get("slots"), flow))

    def set_slots(self, project: str, queue: str, slots: int | None) -> View:
        name = self.read(projects.find, project).name
        self.client.send(control.set_slots(name, queue, slots))
        return self.read(queues.get, name, queue)

    def start(
        self,
        who: Identity,
        project: str,
        flow: str,
        params: Mapping[str, Any],
        options: starting.StartOptions,
    ) -> View:
        """`params` is decoded JSON. A flow whose code is elsewhere has them checked there."""
        if options.get("keep_jdm"):
            who.require(Role.ADMIN, "keep_jdm")
        names = self.flow_named(project, flow)
        code = self.code.get(names)
        spec = code.spec if code else self.read(flows.find, *names).spec
        stored, check_jdm = self._params(*names, params), code.check_jdm if code else None
        command = starting.start_command(spec, [stored], who.actor, options, check_jdm)
        return self.read(runs.get, self.client.send(command)[0])

    def deliver(self, project: str, flow: str, body: bytes, headers: Mapping[str, str]) -> View:
        """The sender is no user, so it is not told which flows exist, or more of the run."""
        missing = NotFound("There is no such webhook.")
        try:
            names = self.flow_named(project, flow)
        except NotFound:
            raise missing from None
        if (code := self.code.get(names)) is not None and code.webhook is not None:
            command = webhooks.start_of(code.spec, code.parameters, body, headers)
        elif code is None and self._failed_to_load(spec := self.read(flows.find, *names).spec):
            command = webhooks.start_of(spec, None, body, headers)
        else:
            raise missing
        run = self.read(runs.row_of, self.client.send(command)[0])
        return {"id": run.id, "status": run.status}

    def stop_flow(self, who: Identity, project: str, flow: str, force: bool = False) -> View:
        names = self.flow_named(project, flow)
        self.client.send(control.stop_flow(*names, who.actor, force))
        return self.read(flows.get, *names)

    def hold_flow(self, project: str, flow: str, held: bool) -> View:
        names = self.flow_named(project, flow)
        self.client.send(commands.HoldFlow(*names, held))
        return self.read(flows.get, *names)

    def stop_run(self, who: Identity, run_id: int, force: bool = False) -> View:
        return self._on_run(control.stop_run(run_id, who.actor, force))

    def retry(
        self,
        who: Identity,
        run_id: int,
        fresh: bool = False,
        from_step: str | None = None,
        latest: bool = False,
    ) -> View:
        return self._on_run(control.retry(run_id, who.actor, fresh, from_step, latest))

    def bump(self, run_id: int) -> View:
        return self._on_run(commands.Bump(run_id))

    def answer(self, who: Identity, run_id: int, value: object, name: str | None = None) -> View:
        question = self.read(answering.open_question, run_id, name)
        who.require(Role(question["role"]), f"Answering {question['question']!r}")
        return self._on_run(answering.checked_answer(run_id, question, value, who.actor))

    def why(self, run_id: int) -> View:
        self.read(runs.row_of, run_id)
        view: View = self.client.send(commands.Explain(run_id))
        return view

    def create_task(self, project: str, fields: Mapping[str, Any]) -> View:
        """`fields` are those of a `NewTask`, with `params` as decoded JSON."""
        name = self.read(projects.find, project).name
        checked = control.task_fields(fields)
        checked["params"] = self._task_params(name, fields.get("flow"), fields.get("params"))
        command = commands.CreateTasks(name, [commands.NewTask(**checked)])
        return self.read(tasks.get, self.client.send(command)[0])

    def change_task(self, who: Identity, task_id: int, changes: Mapping[str, Any]) -> View:
        row, checked = self.read(tasks.row_of, task_id), control.task_fields(changes)
        if "params" in changes or "flow" in changes:
            kept = "" if "params" in changes else row.params
            params = json.loads(plain_json(kept)) if kept else changes["params"]
            stored = self._task_params(row.project, changes.get("flow", row.flow), params)
            checked["params"] = with_corrections_of(kept, stored)
        self.client.send(commands.UpdateTask(task_id, checked, who.actor))
        return self.read(tasks.get, task_id)

    def dispatch(self, who: Identity, task_id: int) -> View:
        self.read(tasks.row_of, task_id)
        return self.read(runs.get, self.client.send(commands.DispatchTask(task_id, who.actor)))

    def relate(self, task_id: int, kind: Relation, other_id: int, *, remove: bool = False) -> View:
        self.client.send(commands.Relate(task_id, kind, other_id, remove))
        return self.read(tasks.get, task_id)

    def _failed_to_load(self, spec: FlowSpec) -> bool:
        """Tells a flow that is missing through an error from one that was removed."""
        if not self._broken or spec.file is None:
            return False
        # A file that gave no flow may be one that a broken file imports.
        loaded = {flow.spec.file for flow in self.code.values()}
        return spec.file in self._broken or (spec.file not in loaded and Path(spec.file).exists())

    def _save_project(self, command: commands.SaveProject) -> View:
        self.client.send(command)
        return self.read(projects.get, command.name)

    def _on_run(
        self, command: commands.StopRun | commands.RetryRun | commands.Bump | commands.Answer
    ) -> View:
        self.read(runs.row_of, command.run_id)  # an id may be too large to send
        self.client.send(command)
        return self.read(runs.get, command.run_id)

    def _params(self, project: str, flow: str, params: Mapping[str, Any]) -> str:
        if (code := self.code.get((project, flow))) is not None:
            return code.parameters.from_json(params)
        return _ANY_PARAMS.check_json(json.dumps(params))

    def _task_params(self, project: str, flow: str | None, params: Mapping[str, Any] | None) -> str:
        if params and flow is None:
            flow = self.read(projects.find, project).default_flow
        return self._params(project, flow or "", params or {})

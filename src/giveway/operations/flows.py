"""Starting, stopping and pausing flows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from giveway.common import checks, labels
from giveway.common.catalog import FlowSpec
from giveway.common.checks import Seconds
from giveway.common.commands import Actor, ForgetMapping, HoldFlow, Start, StopFlow
from giveway.common.errors import InvalidInput
from giveway.common.forms import Form
from giveway.common.status import Role
from giveway.operations import parameters, views
from giveway.operations.context import Context, LoadedFlow
from giveway.store import catalog


class StartOptions(TypedDict, total=False):
    queue: str | None
    priority: int | None
    idempotency_key: str | None
    labels: Mapping[str, object] | None
    delay: Seconds | None
    detached: bool
    force_removal: bool
    queued_by: str | None
    jdm: Mapping[str, Any] | None
    keep_jdm: bool
    connection: object


class StoppedRuns(NamedTuple):
    going: list[int]
    queued: list[int]


def start(
    context: Context,
    project: str,
    flow: str,
    params: Mapping[str, Any],
    options: StartOptions,
    form: Form = Form.JSON,
) -> int:
    """Queue a run, and return its id."""
    return int(context.send(prepare_start(context, (project, flow), params, options, form))[0])


def prepare_start(
    context: Context,
    names: tuple[str, str],
    params: Mapping[str, Any],
    options: StartOptions,
    form: Form,
) -> Start:
    """Check a start of one run, and return its command. `names` are the project and the flow."""
    project, flow = names
    if options.get("keep_jdm"):
        context.require(Role.ADMIN, "keep_jdm")
    with context.files():
        if (code := context.loaded_flow(project, flow)) is not None:
            spec, stored = code.spec, code.parameters.store(params, form)
        else:
            spec = context.read(views.flows.find, project, flow).spec
            stored = parameters.store_unchecked(params, form)
    return start_command(spec, [stored], context.by, options, code)


def start_command(
    spec: FlowSpec,
    params: list[str],
    by: Actor,
    options: StartOptions,
    code: LoadedFlow | None = None,
) -> Start:
    """Check the options, and build the command that starts a run for each of `params`."""
    command = Start(spec, params, by)
    if not options:
        return command
    checks.options("A start", options, StartOptions.__annotations__)
    if (queue := options.get("queue")) is not None:
        command.queue = checks.name("queue", queue)
    if (priority := options.get("priority")) is not None:
        command.priority = checks.priority(priority)
    if (key := options.get("idempotency_key")) is not None:
        command.idempotency_key = checks.name("idempotency_key", key)
    if (text := options.get("queued_by")) is not None:
        command.by = Actor(checks.text("queued_by", text), by.user_id)
    if (given := options.get("labels")) is not None:
        command.labels = labels.checked("labels", given)
    command.delay = checks.optional_seconds("delay", options.get("delay"))
    command.detached = _flag(options, "detached")
    command.force_removal = _flag(options, "force_removal")
    if (mapping := options.get("jdm")) is not None:
        if code is None:
            raise InvalidInput(f"A mapping needs the code of flow {spec.name!r}, to be checked.")
        command.jdm = code.check_jdm(mapping)
    command.keep_jdm = _flag(options, "keep_jdm")
    if command.keep_jdm and mapping is None:
        raise InvalidInput("keep_jdm needs a mapping to keep: give jdm too.")
    if len(params) != 1 and (key is not None or command.force_removal):
        raise InvalidInput("idempotency_key and force_removal are for one run, not for start_many.")
    return command


def stop(context: Context, project: str, flow: str, force: object = False) -> StoppedRuns:
    """Stop the flow's going runs, and take its queued runs out of the queue."""
    command = StopFlow(project, flow, context.by, checks.flag("force", force))
    return StoppedRuns(*context.send(command))


def set_paused(context: Context, project: str, flow: str, paused: bool) -> None:
    """Hold back the flow's queued runs and schedules, or let them go."""
    context.send(HoldFlow(project, flow, paused))


def forget_mapping(context: Context, project: str, flow: str) -> bool:
    """Remove the flow's kept mapping, and return whether it had one. Going runs keep theirs."""
    return bool(context.send(ForgetMapping(project, flow)))


def has_broken_files(context: Context) -> bool:
    """Return whether a flow file on this machine fails to load, here or in a worker."""
    reported = context.read(catalog.broken_files)
    return bool(context.broken_files) or any(Path(file).is_file() for file in reported)


def _flag(options: Mapping[str, object], name: str) -> bool:
    return options.get(name) is not None and checks.flag(name, options[name])

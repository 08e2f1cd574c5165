"""The options of one start, checked alike for Python, the command line and HTTP."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from giveway.common import checks
from giveway.common.catalog import FlowSpec
from giveway.common.checks import Seconds
from giveway.common.commands import Actor, Start
from giveway.common.errors import InvalidInput


class StartOptions(TypedDict, total=False):
    queue: str | None
    priority: int | None
    idempotency_key: str | None
    delay: Seconds | None
    detached: bool
    force_removal: bool
    queued_by: str | None
    jdm: Mapping[str, Any] | None
    keep_jdm: bool
    connection: object


def start_command(
    spec: FlowSpec,
    params: list[str],
    by: Actor,
    options: StartOptions,
    check_jdm: Callable[[Any], str] | None = None,
) -> Start:
    """`params` are stored JSON, already checked. `check_jdm` is the flow's, if it is loaded."""
    command = Start(spec, params, by)
    if not options:
        return command
    checks.options("A start", options, StartOptions.__annotations__)
    if (queue := options.get("queue")) is not None:
        command.queue = checks.name("queue", queue)
    if (priority := options.get("priority")) is not None:
        command.priority = checks.priority(priority)
    if (once := options.get("idempotency_key")) is not None:
        command.idempotency_key = checks.name("idempotency_key", once)
    if (text := options.get("queued_by")) is not None:
        command.by = Actor(checks.text("queued_by", text), by.user_id)
    command.delay = checks.optional_seconds("delay", options.get("delay"))
    command.detached = _flag(options, "detached")
    command.force_removal = _flag(options, "force_removal")
    if (mapping := options.get("jdm")) is not None:
        if check_jdm is None:
            raise InvalidInput(f"A mapping needs the code of flow {spec.name!r}, to be checked.")
        command.jdm = check_jdm(mapping)
    command.keep_jdm = _flag(options, "keep_jdm")
    if command.keep_jdm and mapping is None:
        raise InvalidInput("keep_jdm needs a mapping to keep: give jdm too.")
    if len(params) != 1 and (once is not None or command.force_removal):
        raise InvalidInput("idempotency_key and force_removal are for one run, not for start_many.")
    return command


def _flag(options: Mapping[str, object], name: str) -> bool:
    return options.get(name) is not None and checks.flag(name, options[name])

"""Commands on runs, flows, queues, projects and tasks, checked alike for every interface."""

from collections.abc import Mapping
from typing import Any

from giveway.common import checks
from giveway.common.commands import Actor, RetryRun, SaveProject, SetSlots, StopFlow, StopRun
from giveway.common.errors import InvalidInput


def retry(run_id: int, by: Actor, fresh: object, from_step: object, latest: object) -> RetryRun:
    step = None if from_step is None else checks.name("from_step", from_step)
    is_fresh = checks.flag("fresh", fresh)
    if is_fresh and step is not None:
        raise InvalidInput("A retry is either fresh or from a step, not both.")
    return RetryRun(run_id, is_fresh, step, by, checks.flag("latest", latest))


def stop_run(run_id: int, by: Actor, force: object) -> StopRun:
    return StopRun(run_id, by, checks.flag("force", force))


def stop_flow(project: str, flow: str, by: Actor, force: object) -> StopFlow:
    return StopFlow(project, flow, by, checks.flag("force", force))


def set_slots(project: str, queue: object, slots: object) -> SetSlots:
    return SetSlots(project, checks.name("queue", queue), _slots(slots))


def save_project(
    name: object, slots: object, default_flow: object, *, must_be_new: bool = False
) -> SaveProject:
    """An empty `default_flow` removes it. The scheduler checks that any other exists."""
    command = SaveProject(checks.name("A project's name", name), _slots(slots), None, must_be_new)
    if default_flow is not None:
        command.default_flow = "" if default_flow == "" else checks.name("flow", default_flow)
    return command


def task_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a new or changed task, once its title and names are checked."""
    if "title" in fields:
        checks.text("title", fields["title"])
    for option in ("flow", "queue", "branch"):
        if fields.get(option) is not None:
            checks.name(option, fields[option])
    return dict(fields)


def _slots(slots: object) -> int | None:
    return None if slots is None else checks.whole("slots", slots)

"""Commands on runs and flows that exist, such as stop, hold, bump, label and answer."""

import json

import msgspec

from giveway.common import errors, labels
from giveway.common.commands import (
    Answer,
    Bump,
    ForgetMapping,
    HoldFlow,
    LabelRun,
    Refuse,
    StopFlow,
    StopRun,
    StopRuns,
)
from giveway.common.errors import Refused
from giveway.common.status import Status
from giveway.common.stored import plain_json
from giveway.common.waits import WaitKind
from giveway.kernel import backlog, cleanups, lifecycle, pauses, timers
from giveway.kernel.model import Ending, Run
from giveway.scheduler.unit_of_work import UnitOfWork
from giveway.store import catalog
from giveway.store import labels as stored_labels


def stop_run(uow: UnitOfWork, command: StopRun) -> bool:
    """Stop a run, and return whether it was still live. Stopping an ended run is no error."""
    run = backlog.find_run(uow.state, command.run_id)
    if run is None:
        uow.status_of(command.run_id)
        return False
    _stop(uow, [run], "stopped", command)
    return True


def stop_runs(uow: UnitOfWork, command: StopRuns) -> list[tuple[int, str]]:
    live = {run.id: run for run in backlog.find_runs(uow.state, command.run_ids)}
    found = {run_id: live.get(run_id) for run_id in command.run_ids}
    _stop(uow, [run for run in found.values() if run is not None], "stopped", command)
    return [(run_id, "It has ended meanwhile.") for run_id, run in found.items() if run is None]


def stop_flow(uow: UnitOfWork, command: StopFlow) -> tuple[list[int], list[int]]:
    uow.spec(command.project, command.flow)
    flow = uow.state.flow(command.project, command.flow)
    backlog.load_flow(uow.state, flow)
    live = sorted(flow.runs(), key=lambda run: run.id)
    going, queued = [run.id for run in live if run.going], [run.id for run in live if not run.going]
    _stop(uow, live, "its flow was stopped", command)
    return going, queued


def hold_flow(uow: UnitOfWork, command: HoldFlow) -> None:
    uow.spec(command.project, command.flow)
    if uow.state.flow(command.project, command.flow).held and not command.held:
        uow.timetable.resume_flow(uow.sql, command.project, command.flow, uow.state.now)
    catalog.set_held(uow.sql, command.project, command.flow, command.held)
    lifecycle.set_held(uow.state, uow.state.flow(command.project, command.flow), command.held)
    kind = "flow_paused" if command.held else "flow_resumed"
    uow.state.announce(kind, project=command.project, flow=command.flow)


def forget_mapping(uow: UnitOfWork, command: ForgetMapping) -> bool:
    uow.spec(command.project, command.flow)
    had_one = uow.kept_mappings.pop((command.project, command.flow), None) is not None
    catalog.set_jdm(uow.sql, command.project, command.flow, None)
    return had_one


def bump(uow: UnitOfWork, command: Bump) -> None:
    run = uow.live_run(command.run_id)
    if run.going and not run.released:
        raise Refused(f"Run {run.id} has already begun. Only a queued run can be bumped.")
    if command.now and not run.going and run.not_before is not None:
        timers.end_delay(uow.state, run, uow.state.now)
    lifecycle.bump(uow.state, run)


def label(uow: UnitOfWork, command: LabelRun) -> None:
    run = uow.live_run(command.run_id)
    labels.merged(
        stored_labels.of_run(uow.sql, run.id), command.labels
    )  # This checks their number.
    stored_labels.put(uow.sql, run.id, command.labels)
    if not run.has_labels:
        run.has_labels = True
        uow.state.effects.runs[run] = None


def answer(uow: UnitOfWork, command: Answer) -> None:
    run = uow.live_run(command.run_id)
    wait = run.waits.get(command.question)
    is_asked = wait is not None and wait.kind is WaitKind.ASK
    if wait is None or not is_asked or command.question_id not in (None, wait.question_id):
        raise Refused(f"That question of run {run.id} is no longer open.")
    who = {"by": str(command.by), "user_id": command.by.user_id}
    asked = json.loads(wait.question or "{}")
    # A retry may forget the answer, so the event holds all of it.
    said = {
        "text": asked.get("question"),
        "details": asked.get("details"),
        "value": json.loads(plain_json(command.value), parse_constant=str),
    }
    uow.state.emit(run, "answered", {"question": wait.name, **said, **who})
    stored = msgspec.json.encode({"value": command.value, **who}).decode()
    pauses.end_wait(uow.state, wait, answer=stored)


def refuse(uow: UnitOfWork, command: Refuse) -> None:
    raise getattr(errors, command.kind)(command.message)


def _stop(
    uow: UnitOfWork, runs: list[Run], how: str, command: StopRun | StopRuns | StopFlow
) -> None:
    ending = Ending(Status.STOPPED, stop_reason=f"{how} by {command.by}")
    if command.force:
        cleanups.force(uow.state, runs, ending, f"the stop was forced by {command.by}")
    else:
        lifecycle.stop(uow.state, runs, ending)

"""Questions that only the live state can answer. A client gets plain dicts and lists."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from giveway.common.commands import Explain, IsServed, LiveVersions, Loans, ReadInbox, Workers
from giveway.common.reports import RunnerInfo
from giveway.common.status import OnBusy, Status
from giveway.kernel import backlog, lending, why
from giveway.kernel.model import Worker
from giveway.scheduler import late_runs, signals
from giveway.scheduler.unit_of_work import UnitOfWork
from giveway.store import runs

_ENDINGS = {Status.DONE: "is done", Status.FAILED: "has failed", Status.STOPPED: "was stopped"}


class FlowVersion(Struct):
    project: str
    name: str
    version: str | None


class WorkerInfo(Struct, kw_only=True):
    id: str
    status: Literal["working", "draining", "unreachable"]
    queues: list[str] | None  # None means all of them.
    flows: list[FlowVersion]
    older: list[FlowVersion]
    runners: list[RunnerInfo]
    only_for_run: int | None = field(name="escorts")
    runs: list[int]


class LentSlot(NamedTuple):
    borrower_id: int
    lender_id: int


def explain(uow: UnitOfWork, command: Explain) -> why.Why:
    run = backlog.find_run(uow.state, command.run_id)
    if run is not None:
        if uow.state.long_queues:
            uow.flush()  # Places in a long queue are counted in the store.
        spec = uow.specs.get(run.route.flow.id)
        found = why.explain(uow.state, run, OnBusy.QUEUE if spec is None else spec.on_busy)
        if found.cause == "signal":
            signals.mention_wrong_type(uow, found)
        return late_runs.explained(found, run.deadline)
    status = uow.status_of(command.run_id)
    verdict = runs.verdicts(uow.sql, [command.run_id])[0]
    cause = "" if verdict.cause is None else f" ({verdict.cause.splitlines()[0]})"
    summary = f"Run {command.run_id} ({verdict.flow}) {_ENDINGS[status]}{cause}."
    advice = f"Run `giveway retry {command.run_id}` to run it again." if cause else None
    chain = [why.Link(summary, command.run_id)]
    found = why.Why(command.run_id, status, summary, chain, "ended", advice)
    [ended] = runs.by_ids(uow.sql, uow.state, [command.run_id])
    task = uow.state.tasks.get(ended.task_id or 0)
    if status is Status.DONE and task is not None:
        why.mention_open_task(uow.state, found, task)
    elif task is not None and task.cancelled:
        found.advice = f"To run it again, first run `giveway task reopen {task.id}`."
    return late_runs.explained(found, ended.run.deadline)


def read_inbox(uow: UnitOfWork, command: ReadInbox) -> None:
    """Do nothing more, since the inbox was read before the batch."""


def is_served(uow: UnitOfWork, command: IsServed) -> bool:
    run = backlog.find_run(uow.state, command.run_id)
    return run is None or any(worker.only_for_run is None for worker in run.route.workers)


def loans(uow: UnitOfWork, command: Loans) -> list[LentSlot]:
    lent = []
    for queue in uow.state.queues.values():
        lending.maximize(uow.state, queue)
        lent += [LentSlot(loan.borrower.id, loan.lender.id) for loan in queue.loans.values()]
    return lent


def live_versions(uow: UnitOfWork, command: LiveVersions) -> list[tuple[str, str, str]]:
    routes = (route for flow in uow.state.flows.values() for route in flow.routes.values())
    live = [route for route in routes if route.runs or route.unloaded]
    return sorted({(*route.flow.id, route.version) for route in live if route.version is not None})


def workers(uow: UnitOfWork, command: Workers) -> list[WorkerInfo]:
    return [_describe(worker) for worker in uow.state.workers.values()]


def _describe(worker: Worker) -> WorkerInfo:
    has_flows = worker.flows or worker.older
    return WorkerInfo(
        id=worker.id,
        status="working" if worker.accepting else "draining" if has_flows else "unreachable",
        queues=None if worker.queues is None else sorted(worker.queues),
        flows=[FlowVersion(*flow, version) for flow, version in sorted(worker.flows.items())],
        older=[FlowVersion(*flow) for flow in sorted(worker.older)],
        runners=worker.runners,
        only_for_run=worker.only_for_run,
        runs=[run.id for run in worker.runs],
    )

"""What each command and report does to the world."""

from giveway.common import commands, reports
from giveway.common.outcomes import CLEANUP, SETUP
from simulation.naive import board, fair, rules, runs, task_runs
from simulation.naive.world import Refusal, Wait

FAIL_AFTER = 5
SAVE_EVERY = 5


def settle(world):
    board.review(world)
    rules.take_turns(world)
    _note_the_unserved(world)
    fair.forget_unused_turns(world)


def _note_the_unserved(world):
    for run in world.live:
        if not (run.ending and run.due) or run.cleanup_declared or world.workers_for(run):
            run.unserved_since = None
        elif run.unserved_since is None:
            run.unserved_since = world.now


def fire_timers(world):
    while due := [timer for timer in world.timers() if timer[0] <= world.now]:
        _, run, what = min(due, key=lambda timer: timer[0])
        if what == "delay":
            run.not_before = None
        elif what == "timeout":
            runs.stop(world, [run], "failed")
        elif what in ("cleanup", "unserved"):
            world.events_seen.tally[f"{what} timer"] += 1
            runs.skip_cleanup(world, run)
            runs.reap(world)
        else:
            runs.end_wait(run, what, "done" if run.waits[what].kind == "sleep" else "timed_out")


def save_time_spent(world):
    """Save the time that runs have spent. What is not saved is lost with the scheduler."""
    for run in world.live:
        if (
            run.counting_since is not None
            and run.counting_since // SAVE_EVERY < world.now // SAVE_EVERY
        ):
            runs.stop_counting(world, run)
            run.counting_since = world.now


def command(world, body, caller=None):
    """Return what the scheduler must return, or raise `Refusal`."""
    run = world.runs.get(getattr(body, "run_id", None))
    match body:
        case commands.Start():
            return runs.start(world, body, caller)
        case commands.StopRun():
            was_live = not run.ended
            runs.stop(world, [run], force=body.force)
            return was_live
        case commands.StopFlow():
            live = [r for r in world.runs.values() if r.spec.name == body.flow and not r.ended]
            runs.stop(world, live, force=body.force)
            return [[r.id for r in live if r.begun], [r.id for r in live if not r.begun]]
        case commands.HoldFlow():
            (world.held.add if body.held else world.held.discard)(body.flow)
        case commands.Backfill():
            return runs.backfill(world, body)
        case commands.RetryRun():
            takes_task = body.fresh and run.task
            if takes_task and not run.task.flow:
                raise Refusal("Refused")
            runs.retry(world, run, body.fresh, body.latest)
            if takes_task:
                task_runs.follow(world, run, resets_priority=True)
        case commands.Bump():
            if run.ended or (run.begun and not run.released):
                raise Refusal("Refused")
            runs.bump(world, run)
        case commands.Answer():
            if body.question not in run.waits:
                raise Refusal("Refused")
            runs.end_wait(run, body.question, "done")
        case commands.Declare():
            world.slots |= {queue.name: queue.slots for queue in body.catalog.queues}
            world.fair |= {queue.name for queue in body.catalog.queues if queue.order == "fair"}
        case commands.SetSlots(slots=None):
            world.slots.pop(body.queue, None)
        case commands.SetSlots():
            world.slots[body.queue] = body.slots
        case commands.SaveProject():
            world.project_slots = body.slots
        case commands.CreateTasks():
            return board.create(world, body)
        case commands.UpdateTask():
            return board.update(world, body)
        case commands.CancelTask():
            board.cancel(world, body)
        case commands.Relate():
            board.relate(world, body)
        case commands.DispatchTask():
            return board.dispatch_by_hand(world, body)
    return None


def report(world, worker, body, is_alive):
    for queue in body.catalog.queues if isinstance(body, reports.Hello) else ():
        (world.fair.add if queue.order == "fair" else world.fair.discard)(queue.name)
    for run in [run for run in world.live if run.worker == worker]:
        if isinstance(body, reports.Disconnected):
            runs.stop_counting(world, run)
        elif isinstance(body, reports.Hello) and run.counting_since is None:
            run.counting_since = world.now
    match body:
        case reports.Hello(draining=False):
            world.workers[worker] = body
        case reports.Hello() | reports.Drain():
            world.workers.pop(worker, None)
        case reports.Disconnected() if is_alive:
            world.workers.pop(worker, None)
        case reports.Disconnected():
            lose(world, worker)
        case _ if (run := world.runs[body.run_id]).epoch == body.epoch and not run.ended:
            if run.worker:
                _while_executing(world, run, body)
            elif isinstance(body, reports.RequestResume) and run.begun and not run.ending:
                run.due = True


def lose(world, worker):
    world.workers.pop(worker, None)
    for run in sorted(world.live, key=lambda run: run.id):
        if run.worker == worker:
            run.workers_lost += 1
            if run.workers_lost >= FAIL_AFTER:
                _give_up(world, run)
            else:
                _interrupt(world, run, None)


def _give_up(world, run):
    world.events_seen.tally["crashed out"] += 1
    if run.ending:
        runs.skip_cleanup(world, run)
    run.needs_unwind, run.workers_lost = False, 0
    runs.stop_executing(world, run)
    runs.stop(world, [run], "failed")


def _clean_up(world, run, body):
    if not run.ending and (body.error is None or _tries_again(run, body)):
        return
    if not run.cleaning:
        run.cleaning = run.needs_unwind = True
    if not run.ending:
        runs.stop(world, [run], "failed")
        run.error = body.error
    if run.forced or world.children(run):
        runs.stop_executing(world, run)
        runs.reap(world)
    elif run.cleanup_until is None:
        run.cleanup_until = world.now + body.timeout


def _tries_again(run, body):
    return body.retry_after is not None and not run.ending and run.attempt <= run.spec.retries


def _interrupt(world, run, needs_unwind):
    if needs_unwind is not None:
        run.needs_unwind = needs_unwind
    elif not run.cleaning:
        run.needs_unwind = bool(run.outcomes)
    runs.stop_executing(world, run)
    run.due = not run.ending
    runs.reap(world)


def _while_executing(world, run, body):
    match body:
        case reports.RecordOutcome() if body.outcome.name not in run.outcomes:
            run.outcomes[body.outcome.name], run.workers_lost, run.process_deaths = "done", 0, 0
            run.cleanup_declared |= body.outcome.kind == SETUP
            if body.outcome.kind in (SETUP, CLEANUP):
                run.once_only.add(body.outcome.name)
        case reports.RunCommand() if body.name not in run.outcomes and (
            not run.ending or run.cleanup_until is not None
        ):
            if run.ending:
                run.once_only.add(body.name)
            try:
                answer, outcome = command(world, body.command, run), "done"
                if isinstance(body.command, commands.Start):
                    run.started[body.name] = answer
            except Refusal:
                outcome = "failed"
            run.outcomes[body.name] = outcome
        case reports.UpdateWaits() if not run.ending:
            _await(world, run, body)
        case reports.RunInterrupted():
            run.process_deaths += bool(body.crash and body.was_alone)
            if run.process_deaths >= FAIL_AFTER:
                _give_up(world, run)
            else:
                _interrupt(world, run, body.needs_unwind)
        case reports.CleanUp():
            _clean_up(world, run, body)
        case reports.Finish():
            if not _tries_again(run, body):
                if run.cleaning and body.error and body.error != run.error:
                    world.notices.append((run.id, "cleanup_failed"))
                runs.finish(world, run, str(body.status))
            else:
                run.attempt += 1
                run.cleanup_declared = run.needs_unwind = False
                rest = Wait("next_attempt", world.now + body.retry_after, release=True)
                run.waits = {f"attempt {run.attempt}": rest}
                _pause(world, run)
                runs.rewind(world, run, rest.deadline)


def _await(world, run, body):
    named = {spec.name for spec in body.opens}
    for name in set(run.waits) - named if body.closes is None else body.closes:
        run.waits.pop(name, None)
    for spec in body.opens:
        if spec.name not in run.outcomes and spec.name not in run.waits:
            _open(world, run, spec)
    board.review(world)
    if run.waits and body.pause_on == len(run.waits):
        run.needs_unwind = body.needs_unwind
        _pause(world, run)


def _open(world, run, spec):
    deadline = None if spec.seconds is None else world.now + spec.seconds
    targets = tuple(world.runs[run_id] for run_id in spec.targets)
    wait = Wait(str(spec.kind), deadline, spec.release, targets, spec.fail_fast, spec.parallel)
    run.waits[spec.name] = wait
    if wait.kind == "runs":
        runs.end_gather_if_over(run, spec.name)
    if spec.name not in run.waits:
        return
    task = run.task or run.acts_for
    if (wait.kind in ("blockers", "steps") and not task) or world.has_loop():
        runs.end_wait(run, spec.name, "failed")
        return
    runs.raise_priority(world, world.targets(run, wait), run.priority)
    if wait.kind == "blockers":
        world.to_dispatch.update(world.blockers(task))


def _pause(world, run):
    runs.stop_executing(world, run)
    run.workers_lost = run.process_deaths = 0
    run.released = all(wait.release for wait in run.waits.values())

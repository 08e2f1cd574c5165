"""Starting, stopping, ending and retrying runs."""

import json

from msgspec.structs import replace

from simulation.naive import fair
from simulation.naive.world import Refusal, Run, reach
from simulation.workload import PAST


def new_run(world, spec, params, queue, priority, starter=None):
    fair.forget_unused_turns(world)
    key = key_of(spec, params)
    run = Run(len(world.runs) + 1, spec, queue, key, priority, params=params, starter=starter)
    fair.inherit_owner(run, starter)
    give_position(world, run)
    world.runs[run.id] = run
    return run


def key_of(spec, params):
    return spec.key and spec.key.format(**json.loads(params))


def give_position(world, run):
    world.last_position = max(world.last_position + 1, run.id)
    run.position = fair.position(world, run, world.last_position)


def child_priority(spec, parent):
    return max(parent.priority, spec.priority) if spec.priority else parent.priority


def start(world, command, caller):
    return [_start_one(world, command, params, caller).id for params in command.params]


def _start_one(world, command, params, caller):
    spec, forced = command.flow, command.force_removal
    key = key_of(spec, params)
    of_flow = [run for run in world.live if run.spec.name == spec.name]
    busy = [run for run in of_flow if run.key == key and not run.ending]
    priority = command.priority
    if priority is None:
        priority = child_priority(spec, caller) if caller else spec.priority
    queue = command.queue or spec.queue or spec.name
    parent = None if command.detached else caller
    is_debounced = spec.debounce is not None and command.delay is None and not forced
    if is_debounced and (run := _debouncing(world, busy, spec, queue, parent)):
        world.events_seen.tally["debounced"] += 1
        fair.forget_unused_turns(world)
        run.params, run.priority = params, max(run.priority, priority)
        if run.not_before is not None:
            run.not_before = min(world.now + spec.debounce, run.debounce_limit)
        return run
    if spec.on_busy == "skip" and busy and not forced:
        return min(busy, key=lambda run: run.id)
    run = new_run(world, spec, params, queue, priority, caller)
    run.detached, run.acts_for = command.detached, parent and (parent.task or parent.acts_for)
    delay = spec.debounce if is_debounced else command.delay
    run.not_before = world.now + delay if delay else None
    run.debounce_limit = world.now + spec.max_wait if is_debounced else None
    if spec.on_busy == "latest":
        _supersede(world, run, [rival for rival in busy if not rival.is_tick], parent)
    replaces = forced or spec.on_busy == "replace"
    if replaces:
        rivals = of_flow if forced else [rival for rival in busy if not rival.is_backfilled]
        going = [rival for rival in rivals if rival.begun]
        stop(world, going)
        run.replaces = [rival for rival in going if not rival.ended]
    _enqueue(world, run)
    if replaces:
        bump(world, run)
    return run


def tick(world, schedule):
    spec = world.specs[schedule.flow]
    run = new_run(world, spec, schedule.params, spec.queue or spec.name, spec.priority)
    run.is_tick = True
    rivals = [rival for rival in world.live if rival.is_tick and not rival.is_backfilled]
    _supersede(world, run, rivals, None)
    _enqueue(world, run)
    world.events_seen.tally["tick"] += 1


def backfill(world, command):
    spec, new, earlier = world.specs[PAST.flow], [], []
    for second in range(int(command.start[-2:]), int(command.end[-2:]), 10):
        if second in world.backfilled:
            earlier.append(world.backfilled[second])
            continue
        run = world.backfilled[second] = new_run(world, spec, PAST.params, spec.name, spec.priority)
        run.is_tick = run.is_backfilled = True
        _enqueue(world, run)
        new.append(run.id)
        world.events_seen.tally["backfilled"] += 1
    bad = [run.id for run in earlier if run.ended and run.ending != "done"]
    return [new, spec.name, len(earlier), bad]


def _debouncing(world, busy, spec, queue, parent):
    queued = [run for run in busy if run.debounce_limit and run.queue == queue and not run.begun]
    newest = sorted(queued, key=lambda run: run.id)[-1:]
    same = [run for run in newest if run.spec.version == spec.version]
    return next(iter(_replaceable(world, same, parent)), None)


def _replaceable(world, rivals, parent):
    awaited = reach([node for run in world.live for node in world.waits_on(run)], world.waits_on)
    queued = [rival for rival in rivals if not rival.begun]
    free = [rival for rival in queued if rival not in awaited and rival.parent in (None, parent)]
    world.events_seen.tally["spared"] += len(queued) - len(free)
    return free


def _supersede(world, run, rivals, parent):
    if free := _replaceable(world, rivals, parent):
        run.position = min(rival.position for rival in free)
        stop(world, free)


def _enqueue(world, run):
    fair.forget_unused_turns(world)
    starter = run.starter
    run.parent = starter if starter and not (starter.ending or run.detached) else None
    world.live.append(run)


def bump(world, run):
    fair.forget_unused_turns(world)
    line = [r for r in world.live if r.queue == run.queue and (r.released or not r.begun)]
    run.position = world.first_position = world.first_position - 1
    run.priority = max(other.priority for other in line)


def raise_priority(world, targets, priority):
    fair.forget_unused_turns(world)
    for node in reach(targets, world.waits_on):
        if isinstance(node, Run):
            node.priority = max(node.priority, priority)


def stop(world, runs, ending="stopped", force=False):
    if force:
        for run in reach(runs, world.children):
            if run.begun and not run.ended:
                skip_cleanup(world, run)
    for run in sorted(runs, key=lambda run: run.id):
        _mark_stopping(world, run, ending, with_parent=False)
    reap(world)


def _mark_stopping(world, run, ending, with_parent):
    if not run.ending:
        run.ending, run.with_parent, run.due, run.waits = ending, with_parent, False, {}
        run.process_deaths, run.error = 0, None
        if run.needs_unwind and not (run.worker or run.cleanup_declared or world.workers_for(run)):
            skip_cleanup(world, run)
        for child in world.children(run):
            _mark_stopping(world, child, "stopped", with_parent=True)


def skip_cleanup(world, run):
    if not run.forced and (run.cleanup_declared or run.needs_unwind or run.cleaning):
        world.notices.append((run.id, "cleanup_skipped"))
    run.forced, run.due, run.cleanup_until, run.unserved_since = True, False, None, None


def stop_executing(world, run):
    run.worker = run.cleanup_until = None
    stop_counting(world, run)


def stop_counting(world, run):
    if run.counting_since is not None:
        run.spent, run.counting_since = run.spent + max(world.now - run.counting_since, 0), None


def finish(world, run, ending):
    stop_executing(world, run)
    run.cleanup_declared = run.needs_unwind = run.cleaning = False
    if ending == "done" and not run.ending:
        run.ending, run.waits = ending, {}
        _end(world, run)
    else:
        stop(world, [run], ending)


def reap(world):
    while over := [
        run
        for run in world.live
        if run.ending and not (run.worker or run.due or (run.begun and world.children(run)))
    ]:
        if over[0].needs_cleanup():
            over[0].due = True
        else:
            _end(world, over[0])


def _end(world, run):
    run.ended = True
    world.live.remove(run)
    for other in world.live:
        if other.parent is run:
            other.parent = None
        if run in other.replaces:
            other.replaces.remove(run)
        for name, wait in list(other.waits.items()):
            if run in wait.targets:
                end_gather_if_over(other, name)
    if run.task and run.ending == "done" and not run.task.done:
        if world.blockers(run.task) or world.steps(run.task):
            world.left_open.append(run)
        else:
            run.task.done = True
    elif run.task and run.task.reopened:
        world.to_dispatch.add(run.task)


def end_gather_if_over(run, name):
    wait = run.waits[name]
    failed = any(target.ended and target.ending != "done" for target in wait.targets)
    if (failed and wait.fail_fast) or all(target.ended for target in wait.targets):
        end_wait(run, name, "failed" if failed else "done")


def end_wait(run, name, outcome):
    if run.waits.pop(name).kind != "next_attempt":
        run.outcomes[name] = outcome
    run.due = not run.worker


def retry(world, run, fresh, latest):
    if latest and not (run.ended or run.worker or fresh):
        before, run.spec = run.spec, _latest(world, run.spec)
        run.epoch += run.begun and run.spec != before
        return
    if not run.ended or (run.ending == "done" and not fresh):
        raise Refusal("Refused")
    _requeue(world, run, None, latest)
    if fresh:
        run.outcomes = {}
    rewind(world, run, None, latest)


def _latest(world, spec):
    return replace(spec, version=world.specs[spec.name].version)


def rewind(world, top, not_before, latest=False):
    pending = [top]
    for run in pending:
        done = [name for name, how in run.outcomes.items() if how == "done"]
        run.outcomes = {name: "done" for name in done if name not in run.once_only}
        kept = {child for name in run.outcomes for child in run.started.get(name, ())}
        for child in world.runs.values():
            needs_retry = child.ended and (child.ending == "failed" or child.with_parent)
            is_needed = child.task.latest is child if child.task else child.id in kept
            if child.starter is run and needs_retry and is_needed:
                try:
                    _requeue(world, child, not_before, latest)
                    pending.append(child)
                except Refusal:
                    pass


def _requeue(world, run, not_before, to_latest):
    task, before = run.task, dict(vars(run))
    if task and (task.run or task.done or task.cancelled):
        raise Refusal("Refused")
    spec = _latest(world, run.spec) if to_latest else run.spec
    fresh = Run(run.id, spec, run.queue, run.key, run.priority, not_before=not_before)
    kept = ("task", "starter", "detached", "epoch", "outcomes", "started", "once_only", "is_tick")
    kept += ("is_backfilled",)
    kept += ("params", "acts_for", "inherited_owner")
    vars(run).update(vars(fresh) | {name: before[name] for name in kept})
    _enqueue(world, run)
    if task:
        latest, task.latest = task.latest, run
    if world.has_loop():
        world.live.remove(run)
        vars(run).update(before)
        if task:
            task.latest = latest
        raise Refusal("Deadlock")
    run.is_backfilled = run.is_tick
    if task:
        task.reopened = False
    give_position(world, run)

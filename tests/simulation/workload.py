"""What people and flows do, at random.

Each seed has weights of its own: it leaves some features out and stresses others, which reaches
corners that an even mix of everything never would.
"""

from msgspec.structs import replace

from giveway.common import commands, reports
from giveway.common.catalog import Catalog, FlowSpec, QueueSpec, ScheduleSpec
from giveway.common.outcomes import CLEANUP, SETUP, STEP, Outcome, Result
from giveway.common.status import OnBusy, QueueOrder, Relation, Status
from giveway.common.waits import WaitKind, WaitSpec

PROJECT = "default"
FLOWS = [
    FlowSpec(PROJECT, "plain"),
    FlowSpec(PROJECT, "keyed", key="{k}"),
    FlowSpec(PROJECT, "twice", key="{k}", key_slots=2, rerun=True),
    FlowSpec(PROJECT, "eager", queue="a", priority=2, retries=2, version="1", rerun=True),
]
OLDER = [(PROJECT, spec.name, "0") for spec in FLOWS]
SCHEDULES = [ScheduleSpec(PROJECT, "keyed", "*/10 * * * * *", "UTC", '{"k": "x"}', "often")]
# Its ticks lie before the simulation's time, so only backfills queue them.
PAST = ScheduleSpec(PROJECT, "keyed", "*/10 0 0 1 1 *", "UTC", '{"k": "x"}', "past")
_CROWD = 14  # live runs, or open tasks, past which few more are made
_COMMANDS = {
    "start": 8, "stop": 1, "stop_flow": 0.2, "hold": 0.4, "retry": 1, "bump": 1, "slots": 1.5,
    "answer": 1, "create": 4, "relate": 4, "unrelate": 1, "dispatch": 5, "done": 1, "reopen": 1.5,
    "move": 1.5, "edit": 2.5,
}  # fmt: skip
_ACTIONS = {"finish": 3, "fail": 1, "step": 0.5, "spawn": 5, "call": 1, "uncover": 2, "wait": 6}
_WAITS = {"children": 4, "others": 3, "sleep": 1, "ask": 0.5, "blockers": 4, "steps": 4}
_BOARD = {"create", "relate", "unrelate", "dispatch", "done", "reopen", "move", "edit"}
_ODDS = {
    "key": 0.7, "priority": 0.5, "delay": 0.1, "timeout": 0.15, "release": 0.4, "on_busy": 0.2,
    "force": 0.08, "detached": 0.3, "several": 0.4, "fail_fast": 0.7, "parallel": 0.8,
    "unwinds": 0.9, "setup": 0.25, "forced": 0.3, "crash": 0.15, "older": 0.25, "latest": 0.6,
}  # fmt: skip


class Workload:
    def __init__(self, rng, world, *, fair=False, debounces=False):
        self.rng, self.world = rng, world
        self.fair, self.debounces = fair, debounces
        self.queues = ["a", "b", "main", "c"][: rng.choice([1, 2, 2, 3, 4])]
        self.keys = "xyz"[: rng.choice([1, 2, 3])]
        self.odds = {name: most * rng.choice([0, 0.4, 1]) for name, most in _ODDS.items()}
        if rng.random() < 0.4:  # these cut short the long chains of waits that stalls need
            self.odds |= dict.fromkeys(("setup", "crash", "older"), 0)
        self.commands, self.actions, self.waits = map(self._skewed, (_COMMANDS, _ACTIONS, _WAITS))
        self.commands["start"] += 1
        self.actions["finish"] += 1
        self.actions["wait"] += 3
        self.waits["children"] += 1
        if rng.random() < 0.5:
            self.commands |= dict.fromkeys(_BOARD, 0)
        else:
            self.commands |= {"start": 0.5, "create": 2, "dispatch": 6}
            self.commands["relate"] += 1
            self.actions |= {"uncover": 5, "spawn": self.actions["spawn"] / 2}
            self.commands["cancel"] = rng.choice([0, 0.5, 2])
            self.waits[rng.choice(["blockers", "steps"])] += 8
        self.calls = 0
        self.always_crashing = set()  # runs whose process dies every time
        self.next_wait = {}  # by run: the kind that follows from what it did last
        self.open_waits = {}  # by run: what a replay comes to again

    def stress_tasks(self):
        """Make runs find work and wait for it, and people cancel, reopen and edit it."""
        self.odds |= dict.fromkeys(("setup", "crash", "older", "delay", "timeout"), 0)
        self.commands = {name: weight / 2 for name, weight in _COMMANDS.items()}
        self.commands |= {"start": 0.2, "create": 0.7, "dispatch": 5, "cancel": 1.5, "reopen": 2}
        self.commands |= {"relate": 1, "hold": 0, "slots": 0.2, "retry": 1.5}
        self.actions = _ACTIONS | {"uncover": 8, "spawn": 2, "wait": 2, "fail": 0.5}
        self.waits = _WAITS | {"others": 0.3, "sleep": 0.3, "children": 1}

    def set_up(self):
        yield commands.Declare(Catalog(FLOWS, self.declared_queues() if self.fair else []))
        for queue in self.queues:
            yield commands.SetSlots(PROJECT, queue, self.rng.choice([1, 1, 1, 2, 2, 3]))

    def declared_queues(self):
        orders = self.rng.choices([QueueOrder.FAIR, QueueOrder.FIFO], [4, 1], k=len(self.queues))
        return [
            QueueSpec(PROJECT, name, 1, it) for name, it in zip(self.queues, orders, strict=True)
        ]

    def command(self):
        while True:
            if command := getattr(self, f"_{self._pick(self.commands)}")():
                return command

    def act(self, worker, execution):
        """Take one step of a flow's code."""
        run = self.world.runs[execution.order.run_id]
        if run.id in self.always_crashing or self._by_chance("crash"):
            self._crash(worker, execution, run)
        elif execution.halted or execution.cleaning:
            self._clean_up(worker, execution)
        elif self._by_chance("setup"):
            self._record(worker, execution, SETUP)
        else:
            self._go_on(worker, execution, run)

    def _crash(self, worker, execution, run):
        rng = self.rng
        if rng.random() < 0.3:
            self.always_crashing.add(run.id)
        if run.ending and rng.random() < 0.15:
            self.always_crashing.discard(run.id)
        needs_unwind = rng.choice([None, None, True, False])
        crash = "killed" if rng.random() < 0.9 else None
        worker.end_execution(
            execution, reports.RunInterrupted, crash, rng.random() < 0.9, needs_unwind
        )

    def _clean_up(self, worker, execution):
        roll = self.rng.random()
        if roll < (0.7 if execution.forced else 0.4 if execution.cleaning else 0.15):
            status = Status.STOPPED if execution.halted else Status.FAILED
            error, rest = self.rng.choice([(None, None), ("Again", None), ("Again", 5)])
            if error and roll < 0.1:
                error = "Oops"  # A failed run whose cleanup goes well reports its own error again.
            worker.end_execution(execution, reports.Finish, status, None, error, rest)
        elif roll > 0.85:
            start = replace(self._new_runs(), detached=True)
            worker.ask(execution, reports.RunCommand, self._name("start flow"), "", start)
        elif roll > 0.75 or not execution.cleaning:
            worker.ask_to_clean_up(execution, self._seconds() / 4)
        else:
            self._record(worker, execution, CLEANUP)

    def _record(self, worker, execution, kind):
        outcome = Outcome(0, self._name("step"), kind, "", Result.DONE, "null")
        worker.ask(execution, reports.RecordOutcome, outcome)

    def _go_on(self, worker, execution, run):
        action = self._pick(self.actions)
        if run.id in self.next_wait and self.rng.random() < 0.7:
            action = "wait"
        if action in ("spawn", "uncover") and self._is_crowded():
            action = "wait" if self.rng.random() < 0.5 else "finish"
        if action == "spawn":
            self.next_wait[run.id] = "children"
            worker.ask(
                execution, reports.RunCommand, self._name("start flow"), "", self._new_runs()
            )
        elif action == "uncover" and (task := run.task or run.acts_for):
            kind = self.next_wait[run.id] = self.rng.choice(["blockers", "steps"])
            relation = {"parent": task.id} if kind == "steps" else {"blocks": [task.id]}
            create = self._new_tasks(self.rng.randint(1, 4), 0.12, **relation)
            worker.ask(execution, reports.RunCommand, self._name("add"), "", create)
        elif action == "call" and not isinstance(command := self.command(), commands.Start):
            worker.ask(execution, reports.RunCommand, self._name("call"), "", command)
        elif action == "step":
            self._record(worker, execution, STEP)
        elif action == "fail":
            rest = self.rng.choice([None, self._seconds()])
            if run.cleanup_declared:
                worker.ask_to_clean_up(execution, self._seconds() / 4, "Oops", rest)
            else:
                worker.end_execution(execution, reports.Finish, Status.FAILED, None, "Oops", rest)
        elif action == "finish":
            worker.end_execution(execution, reports.Finish, Status.DONE, "null")
        else:
            self._await(worker, execution, run)

    def _await(self, worker, execution, run):
        waits, closes = execution.waits, []
        if not execution.has_paused and self.rng.random() < 0.7:
            waits |= self.open_waits.get(run.id, {})
        for name in list(waits):
            if name in run.outcomes:
                del waits[name]
            elif self.rng.random() < 0.15:
                closes.append(waits.pop(name).name)
        while not waits or (len(waits) < 3 and self._by_chance("several")):
            spec = self._new_wait(run)
            waits[spec.name] = spec
        self.open_waits[run.id] = dict(waits)
        execution.paused = self.rng.random() < 0.9
        pause_on = len(waits) if execution.paused else None
        if execution.paused and not execution.has_paused:
            execution.has_paused, closes = True, None
        needs_unwind = self._by_chance("unwinds")
        worker.ask(
            execution, reports.UpdateWaits, list(waits.values()), closes, pause_on, needs_unwind
        )

    def _new_wait(self, run):
        rng, on_tasks = self.rng, ("blockers", "steps")
        kind = self.next_wait.pop(run.id, None) or self._pick(self.waits)
        while kind in on_tasks and not (run.task or run.acts_for) and rng.random() < 0.97:
            kind = self._pick(self.waits)
        spec = WaitSpec(self._name(kind), WaitKind.RUNS, release=self._by_chance("release"))
        if kind == "sleep" or self._by_chance("timeout"):
            spec.seconds = self._seconds()
        if kind in ("children", "others"):
            own = [r for r in self.world.live if r.starter is run and kind == "children"]
            others = rng.choice([self.world.live] * 5 + [self._recent_runs()]) or [run]
            runs = own or rng.choices(others, k=rng.choice([1, 1, 2, 3]))
            spec.targets, spec.fail_fast = [r.id for r in runs], self._by_chance("fail_fast")
        else:
            spec.kind, spec.parallel = WaitKind(kind), self._by_chance("parallel")
        return spec

    def _is_crowded(self):
        return max(len(self.world.live), len(self._tasks(done=False)) - 6) > _CROWD

    def _start(self):
        if len(self.world.live) < _CROWD or self.rng.random() < 0.1:
            return self._new_runs()
        return None

    def _new_runs(self):
        rng, spec = self.rng, self._some_flow()
        if self._by_chance("timeout"):
            spec = replace(spec, timeout=self._seconds())
        if self._by_chance("on_busy"):
            spec = replace(spec, on_busy=rng.choice(list(OnBusy)))
        if self._by_chance("older"):
            spec = replace(spec, version="0")
        if rng.random() < 0.2:
            spec = replace(spec, retries=1)
        if self.debounces and rng.random() < 0.6:
            quiet = rng.choice([0, 1, 1, 1]) * self._seconds() / 4
            spec = replace(spec, debounce=quiet, max_wait=quiet * rng.choice([1, 1.5, 10]))
        return commands.Start(
            spec,
            [self._params() for _ in range(rng.choice([1, 1, 1, 2, 3]))],
            queue=rng.choice(self.queues) if rng.random() < 0.95 else None,
            priority=rng.randint(-1, 3) if self._by_chance("priority") else None,
            delay=self._seconds() if self._by_chance("delay") else None,
            detached=self._by_chance("detached"),
            force_removal=self._by_chance("force"),
        )

    def _stop(self):
        going = [run for run in self.world.live if run.begun]
        run = self._one(self.rng.choice([going, self.world.live]))
        return run and commands.StopRun(run.id, force=self._by_chance("forced"))

    def _stop_flow(self):
        return commands.StopFlow(PROJECT, self._some_flow().name, force=self._by_chance("forced"))

    def _hold(self):
        flow = self._one(sorted(self.world.held)) or self._some_flow().name
        return commands.HoldFlow(PROJECT, flow, flow not in self.world.held)

    def _retry(self):
        runs = self._recent_runs()
        retriable = [run for run in runs if run.ending in ("failed", "stopped")]
        run = self._one(retriable if self.rng.random() < 0.8 else runs)
        if latest := self._by_chance("latest"):
            run = self._one([run for run in runs if run.spec.version == "0"]) or run
        odds_of_fresh = 0.5 if run and run.task else 0.2
        return run and commands.RetryRun(run.id, self.rng.random() < odds_of_fresh, latest=latest)

    def _bump(self):
        return (run := self._one(self.world.live)) and commands.Bump(run.id)

    def _slots(self):
        slots = self.rng.choice([0, 1, 1, 1, 2, 2, 3, None])
        if slots is not None and self.rng.random() < 0.15:
            return commands.SaveProject(PROJECT, slots)
        return commands.SetSlots(PROJECT, self.rng.choice(self.queues), slots)

    def _answer(self):
        return self._one(questions(self.world))

    def _create(self):
        if len(self._tasks(done=False)) > _CROWD:
            return None
        return self._new_tasks(self.rng.choice([1, 1, 2, 4]), 0.25)

    def _new_tasks(self, count, odds, **given):
        known = [task.id for task in self._tasks()]
        tasks = []
        for place in range(1, count + 1):
            others = known + [-other for other in range(1, count + 1) if other != place] * 3
            picks = {
                name: [self.rng.choice(others)]
                for name in ("blocks", "blocked_by", "follows", "parent")
                if others and self.rng.random() < odds
            }
            picks["parent"] = picks.get("parent", [None])[0]
            tasks.append(self._new_task(**picks | given))
        return commands.CreateTasks(PROJECT, tasks)

    def _new_task(self, **relations):
        rng = self.rng
        return commands.NewTask(
            "work",
            self._some_flow().name if rng.random() < 0.92 else None,
            self._params(),
            rng.choice(self.queues) if rng.random() < 0.65 else None,
            branch=rng.choice([None, None, "a", "branch"]),
            priority=rng.randint(-1, 3) if self._by_chance("priority") else 0,
            done=rng.random() < 0.03,
            **relations,
        )

    def _relate(self):
        one, other = self._one(self._tasks()), self._one(self._tasks())
        kind = self.rng.choice([Relation.BLOCKS, Relation.BLOCKS, Relation.FOLLOWS])
        return one and other and one is not other and commands.Relate(one.id, kind, other.id)

    def _unrelate(self):
        tasks = self.world.tasks
        found = self._one([r for r in sorted(self.world.relations) if not tasks[r[1]].done])
        if found is None:
            return None
        one, other = found[:2] if found[2] == "follows" else found[1::-1]
        return commands.Relate(one, Relation(found[2]), other, remove=True)

    def _dispatch(self):
        return (task := self._one(self._tasks())) and commands.DispatchTask(task.id)

    def _done(self):
        return self._update(self._tasks(), done=True)

    def _reopen(self):
        cancelled = [task for task in self.world.tasks.values() if task.cancelled]
        return self._update([*self._tasks(done=True), *cancelled * 3], done=False)

    def _cancel(self):
        tasks = self._tasks()
        needed = [other for task in tasks if task.run for other in self.world.needs(task)]
        return (task := self._one([*tasks, *needed * 3])) and commands.CancelTask(task.id)

    def _move(self):
        plan = self._one([*self._tasks(), None])
        return self._update(self._tasks(), parent=plan and plan.id)

    def _edit(self):
        rng, tasks = self.rng, self._tasks()
        changes = {
            "flow": rng.choice([None, *(spec.name for spec in FLOWS)]),
            "params": self._params(),
            "queue": rng.choice([None, *self.queues]),
            "priority": rng.randint(-1, 3),
        }
        queued = [task for task in tasks if task.run and not task.run.begun]
        chosen = dict(rng.sample(list(changes.items()), rng.choice([1, 1, 2, 4])))
        return self._update([*tasks, *queued * 3], **chosen)

    def _update(self, tasks, **changes):
        return (task := self._one(tasks)) and commands.UpdateTask(task.id, changes)

    def _tasks(self, done=None):
        """Unless told, mostly open ones, and often the steps of plans that are under way."""
        is_free = done is None
        done = self.rng.random() < 0.1 if is_free else done
        tasks = [task for task in self.world.tasks.values() if task.done == done]
        if is_free and self.rng.random() < 0.5:
            tasks = [task for task in tasks if task.parent and task.parent.run] or tasks
        return tasks[-8:] if done else tasks

    def _recent_runs(self):
        return list(self.world.runs.values())[-_CROWD:]

    def _some_flow(self):
        if self._by_chance("key"):
            return self.rng.choice([FLOWS[1], FLOWS[1], FLOWS[2]])
        return FLOWS[3] if self._by_chance("priority") and self.rng.random() < 0.5 else FLOWS[0]

    def _params(self):
        return f'{{"k": "{self.rng.choice(self.keys)}"}}'

    def _seconds(self):
        return self.rng.uniform(1, 40)

    def _name(self, label):
        self.calls += 1
        return f"{label}#{self.calls}"

    def _by_chance(self, feature):
        return self.rng.random() < self.odds[feature]

    def _one(self, choices):
        return self.rng.choice(choices) if choices else None

    def _pick(self, weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def _skewed(self, weights):
        return {name: weight * self.rng.choice([0, 0.3, 1, 2]) for name, weight in weights.items()}


def backfill(step):
    """Return a backfill of two ticks, which overlaps that of twenty steps earlier."""
    start, end = (f"1970-01-01T00:00:{step // 20 % 4 * 10 + offset:02}" for offset in (0, 20))
    return commands.Backfill(PROJECT, PAST.id, start, end)


def questions(world):
    return [
        commands.Answer(run.id, name, "true")
        for run in world.live
        for name, wait in run.waits.items()
        if wait.kind == "ask"
    ]

"""All runs and tasks there have ever been, and what follows from them."""

from dataclasses import dataclass, field


class Violation(AssertionError):
    """The scheduler and the rules disagree."""


class Refusal(Exception):
    """A refused command. Its argument names the error that the scheduler must return."""


def require(holds, complaint):
    if not holds:
        raise Violation(complaint)


@dataclass(eq=False)
class Wait:
    kind: str
    deadline: float | None = None
    release: bool = False
    targets: tuple = ()
    fail_fast: bool = False
    parallel: bool = False


@dataclass(eq=False, repr=False)
class Run:
    id: int
    spec: object
    queue: str
    key: str | None
    priority: int
    position: int = 0
    params: str = ""
    task: "Task | None" = None
    acts_for: "Task | None" = None  # the task of the run that started it as an attached child
    starter: "Run | None" = None
    inherited_owner: object = None
    detached: bool = False
    parent: "Run | None" = None  # while attached
    is_tick: bool = False
    is_backfilled: bool = False
    not_before: float | None = None
    debounce_limit: float | None = None
    replaces: list = field(default_factory=list)
    begun: bool = False
    worker: str | None = None  # while it executes
    released: bool = False
    due: bool = False
    ending: str | None = None
    error: str | None = None  # the one that its code reported as the cause of its ending
    with_parent: bool = False
    ended: bool = False
    epoch: int = 0
    attempt: int = 1
    workers_lost: int = 0
    process_deaths: int = 0
    cleanup_declared: bool = False
    needs_unwind: bool = False
    cleaning: bool = False
    cleanup_until: float | None = None
    forced: bool = False
    unserved_since: float | None = None
    once_only: set = field(default_factory=set)  # the names of its setups and cleanups
    spent: float = 0.0
    counting_since: float | None = None  # while its time counts
    refused_by_key: bool = False  # by its key alone
    waits: dict = field(default_factory=dict)
    outcomes: dict = field(default_factory=dict)
    started: dict = field(default_factory=dict)  # run ids, by the name of the call

    def __repr__(self):
        return f"run {self.id}"

    def needs_cleanup(self):
        return (self.cleanup_declared or self.needs_unwind) and not self.forced

    def order(self):
        return (-self.priority, self.position, self.id)


@dataclass(eq=False, repr=False)
class Task:
    id: int
    flow: str | None
    params: str
    queue: str | None
    branch: str | None
    done: bool
    priority: int = 0
    cancelled: bool = False
    reopened: bool = False  # since its latest run, and after that had ended done or a cancellation
    holder_branch: str | None = None
    parent: "Task | None" = None
    latest: Run | None = None

    def __repr__(self):
        return f"task {self.id}"

    @property
    def run(self):
        return self.latest if self.latest and not self.latest.ended else None


class World:
    def __init__(self, specs):
        self.specs = {spec.name: spec for spec in specs}
        self.now = 0.0
        self.runs = {}
        self.live = []
        self.tasks = {}
        self.relations = set()  # (waiter's id, needed task's id, kind)
        self.project_slots = 1
        self.slots = {}
        self.fair = set()  # the names of the fair queues
        self.turns = {}  # by queue and priority
        self.held = set()
        self.backfilled = {}  # runs, by the second of their tick
        self.workers = {}  # the hello of each one that takes runs
        self.first_position = self.last_position = 0
        self.to_dispatch = set()  # blockers that a Wait has yet to dispatch
        self.left_open = []  # runs that have just ended done, and whose task is not
        self.events_seen = None
        self.notices = []  # (run id, kind) of the events about cleanup that this commit must have

    def needs(self, task, kinds=("blocks", "follows")):
        if task.done:
            return []
        ids = {other for own, other, kind in self.relations if own == task.id and kind in kinds}
        return [self.tasks[other] for other in sorted(ids) if not self.tasks[other].done]

    def blockers(self, task):
        return self.needs(task, ["blocks"])

    def steps(self, plan):
        steps = [task for task in self.tasks.values() if task.parent is plan]
        return [step for step in steps if not (step.done or step.cancelled)]

    def steps_of_run(self, run):
        return self.steps(run.task) if run.task and not run.task.done else []

    def runs_at_wait(self, task):
        runs = [run for run in self.live if (run.task or run.acts_for) is task]
        return [run for run in runs if any(it.kind == "blockers" for it in run.waits.values())]

    def children(self, run):
        return [child for child in self.live if child.parent is run]

    def targets(self, run, wait):
        if wait.kind == "blockers":
            return self.needs(run.task or run.acts_for)
        if wait.kind == "steps":
            return self.steps_of_run(run) + self.blockers(run.task) if run.task else []
        return [target for target in wait.targets if not target.ended]

    def waits_on(self, node):
        if isinstance(node, Task):
            return self.needs(node) + ([node.run] if node.run and not node.done else [])
        if node.ending:
            return self.children(node)
        if not node.begun:
            replaced = [run for run in node.replaces if not run.ended]
            return replaced + (self.needs(node.task) if node.task else [])
        return [target for wait in node.waits.values() for target in self.targets(node, wait)]

    def has_loop(self):
        def edges(node):
            is_open_task = isinstance(node, Task) and not node.done
            return self.waits_on(node) + (self.steps(node) if is_open_task else [])

        graph = {node: edges(node) for node in [*self.live, *self.tasks.values()]}
        return any(node in reach(graph[node], graph.get) for node in graph)

    def free_steps(self, plan):
        """Return the steps that have no other step to come before them, the lowest first."""
        steps = self.steps(plan)

        def earlier(task):
            return self.needs(task) + self.steps(task)

        return [step for step in steps if reach(earlier(step), earlier).isdisjoint(steps)]

    def current_steps(self, run, wait):
        return self.steps(run.task) if wait.parallel else self.free_steps(run.task)[:1]

    def status(self, run):
        if run.ending:
            return run.ending if run.ended else "stopping"
        if not run.begun:
            return "queued"
        if run.worker:
            return "running"
        if not run.due and any(self._needs_person(run, wait) for wait in run.waits.values()):
            return "needs_you"
        return "blocked"

    def _needs_person(self, run, wait):
        if wait.kind == "blockers":
            task = run.task or run.acts_for
            return self._needs_cancelled(task) or any(map(self._is_stuck, self.blockers(task)))
        if wait.kind == "steps":
            steps = self.current_steps(run, wait)
            return any(self._is_stuck(it) or self.status(it.run) == "needs_you" for it in steps)
        return wait.kind == "ask"

    def _is_stuck(self, task):
        return not task.run or (not task.run.begun and self._needs_cancelled(task))

    def _needs_cancelled(self, task):
        return any(other.cancelled for other in self.needs(task))

    def workers_for(self, run):
        return [
            name
            for name, hello in self.workers.items()
            if (hello.queues is None or run.queue in hello.queues)
            and (
                (run.spec.project, run.spec.name, run.spec.version) in hello.catalog.older
                or any(
                    spec.name == run.spec.name and run.spec.version in (None, spec.version)
                    for spec in hello.catalog.flows
                )
            )
        ]

    def timers(self):
        """Yield (when, the run, what of it), where that is a wait's name or one of four words."""
        for run in self.live:
            if run.not_before is not None:
                yield run.not_before, run, "delay"
            if run.counting_since is not None and not run.ending and run.spec.timeout is not None:
                yield run.counting_since + run.spec.timeout - run.spent, run, "timeout"
            if run.cleanup_until is not None:
                yield run.cleanup_until, run, "cleanup"
            if run.unserved_since is not None:
                yield run.unserved_since + 30, run, "unserved"
            for name, wait in run.waits.items():
                if wait.deadline is not None:
                    yield wait.deadline, run, name


def reach(starts, edges):
    """Return the starts, and all that any chain of edges leads to from them."""
    found, pending = set(), list(starts)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += edges(node)
    return found

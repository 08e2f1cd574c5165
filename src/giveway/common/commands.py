"""What anyone may ask of the scheduler. Values from users travel as JSON text."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from msgspec import Struct

from giveway.common.catalog import Catalog, FlowSpec, ScheduleSpec
from giveway.common.state_values import StateValue
from giveway.common.status import Relation


class Message(Struct, tag=True, array_like=True, gc=False):
    """The base of all that travels to and from the scheduler.

    Schedulers up to protocol 2 ignore extra fields, and hang up on a tag that is new to them. So a
    command that they would get wrong has a new tag, and its sender learns of the mismatch.
    """


class Command(Message):
    """A request from a client. A new one needs its class here, and a handler in `scheduler/`."""


class Change(Command):
    """A command that changes something. It gets a receipt, so that it can be sent twice."""


class Query(Command):
    """A command that changes nothing, so it needs no receipt."""


class Actor(Struct, array_like=True, frozen=True, gc=False):
    """Who asked."""

    text: str | None = None
    user_id: int | None = None

    def __str__(self) -> str:
        return self.text or (f"user {self.user_id}" if self.user_id else "someone")


class Declare(Change):
    """Add what the database does not know yet. Only workers change what it does know."""

    catalog: Catalog


class Start(Change):
    """Queue one run for each of `params`. Returns their ids."""

    flow: FlowSpec
    params: list[str]
    by: Actor = Actor()
    queue: str | None = None
    priority: int | None = None
    idempotency_key: str | None = None
    delay: float | None = None
    detached: bool = False
    force_removal: bool = False
    jdm: str | None = None
    keep_jdm: bool = False
    labels: dict[str, str] | None = None

    def is_debounced(self) -> bool:
        """Return whether the flow's `debounce` applies. A start can set its own time instead."""
        return self.flow.debounce is not None and self.delay is None and not self.force_removal


class LabelRun(Change):
    run_id: int
    labels: dict[str, str]


class StopRun(Change):
    run_id: int
    by: Actor = Actor()
    force: bool = False  # This skips the cleanup, or ends it.


class StopRuns(Change):
    """Returns the id of each run that had already ended, with a sentence that says so."""

    run_ids: list[int]
    by: Actor = Actor()
    force: bool = False


class StopFlow(Change):
    """Stop a flow's runs. Returns the ids of those that were going, and of the queued ones."""

    project: str
    flow: str
    by: Actor = Actor()
    force: bool = False


class HoldFlow(Change):
    project: str
    flow: str
    held: bool


class ForgetMapping(Change):
    """Remove a flow's kept mapping. Returns whether it had one."""

    project: str
    flow: str


class SetSchedule(Change):
    name: str
    schedule: ScheduleSpec


class DeclareSchedules(Change):
    """List the schedules of a client's code, for the flows that no live worker has."""

    schedules: list[ScheduleSpec]


class PauseSchedule(Change):
    project: str
    name: str
    paused: bool


class DeleteSchedule(Change):
    project: str
    name: str
    sender_has_flow: bool = False  # A schedule that the flow's code declares would come back.


class TriggerSchedule(Change):
    """Returns the id of the new run."""

    project: str
    name: str
    by: Actor = Actor()


class Backfill(Change):
    """Returns `Backfilled`. The times are as `moments` reads them, in the schedule's zone."""

    project: str
    name: str
    start: str
    end: str
    by: Actor = Actor()


class Backfilled(NamedTuple):
    queued: list[int]
    flow: str
    skipped: int
    unsuccessful: list[int]


class RetryRun(Change, tag="RetryRun3"):
    run_id: int
    fresh: bool = False
    from_step: str | None = None
    by: Actor = Actor()
    latest: bool = False  # This moves the run, live or ended, to its flow's present version.


class RetryRuns(Change):
    """Retry each run as `like` says. Returns the id and the reason of each that is refused."""

    runs: list[tuple[int, int]]  # Each is an id, and the earlier attempts that the sender saw.
    like: RetryRun


class Bump(Change):
    run_id: int
    now: bool = False  # This also ends its delay.


class Answer(Change):
    """Answer the open question named `question`, which `value` was checked against."""

    run_id: int
    question: str
    value: str
    by: Actor = Actor()
    question_id: str | None = None  # A retry may ask something else under the same name.


class SendSignal(Change):
    """Store a signal. Returns its id, the run that has taken it, and why it does not fit."""

    project: str
    name: str
    value: str
    idempotency_key: str | None = None
    by: Actor = Actor()


class DeleteSignal(Change):
    project: str
    signal_id: int


class SetSlots(Change):
    project: str
    queue: str
    slots: int | None  # None follows the project.


class ReadState(Change):
    """Returns the stored text by name. It is a `Change`, since a flow keeps it as an outcome."""

    project: str
    name: str
    is_prefix: bool


class SetState(Change):
    project: str
    name: str
    value: StateValue
    by: Actor


class AdvanceState(Change):
    """Returns whether the cursor has moved."""

    project: str
    name: str
    since: StateValue | None
    until: StateValue
    by: Actor


class DeleteState(Change):
    """Returns whether there was such a value."""

    project: str
    name: str


class SaveProject(Change):
    """Create the project or change it. An empty `default_flow` removes it."""

    name: str
    slots: int | None = None
    default_flow: str | None = None
    must_be_new: bool = False


class NewComment(Struct, omit_defaults=True):
    text: str
    by: str | None = None  # This and `at` are those of an imported comment.
    at: float | None = None
    key: str | None = None  # A task takes one comment with each key.


class NewTask(Struct, omit_defaults=True):
    """A task to create. A negative id names another of the same command: -1 is the first."""

    title: str
    flow: str | None = None
    params: str = "{}"
    queue: str | None = None
    parent: int | None = None
    branch: str | None = None
    priority: int = 0
    done: bool = False
    blocks: list[int] = []
    blocked_by: list[int] = []
    follows: list[int] = []
    followed_by: list[int] = []
    key: str | None = None
    description: str = ""
    labels: dict[str, str] = {}
    comments: list[NewComment] = []
    baseline: str = ""  # An import keeps here what its file says.


class CreateTasks(Change):
    """Create all the tasks with their relations, or none. Returns their ids.

    A task whose key the project has already is that earlier task, which only gains the relations.
    """

    project: str
    tasks: list[NewTask]
    by: Actor = Actor()


class TaskChanges(TypedDict, total=False):
    title: str
    description: str
    labels: dict[str, str]
    add_labels: dict[str, str]
    remove_labels: list[str]
    flow: str | None
    params: str
    queue: str | None
    parent: int | None
    branch: str | None
    priority: int
    done: bool


class CancelTask(Change):
    task_id: int
    by: Actor = Actor()


class UpdateTask(Change):
    """Returns the id of the task's live run, if that keeps values that have changed."""

    task_id: int
    changes: TaskChanges
    by: Actor = Actor()
    expected: TaskChanges = {}  # The edit is refused if these fields have other values by now.


class CommentTask(Change):
    """Returns the comment's number."""

    task_id: int
    comment: NewComment
    by: Actor = Actor()


class Relate(Change):
    """Add or remove a relation, read as "task blocks other" or "task follows other"."""

    task_id: int
    kind: Relation
    other_id: int
    remove: bool = False


class ImportTasks(Change):
    """Create tasks and change others, all or nothing. Returns the ids of the new ones.

    In `after`, a negative id names a new task, as in `NewTask`.
    """

    project: str
    before: list[UpdateTask | Relate] = []
    tasks: list[NewTask] = []
    after: list[UpdateTask | Relate | CancelTask | CommentTask] = []
    baselines: list[tuple[int, str]] = []
    by: Actor = Actor()


class DispatchTask(Change):
    """Returns the id of the task's live run, queueing one if it has none.

    `flow` is the task's flow as the sender's code has it. Unless a worker has that flow, the run
    takes its options from there, as a start would.
    """

    task_id: int
    by: Actor = Actor()
    flow: FlowSpec | None = None


class Delivered(Change):
    """Store and return a subscriber's place. Returns None while another live worker calls it."""

    subscriber: str
    worker_id: str
    up_to: int
    releases: bool = False  # Another worker may call it from now on.
    paces: str | None = None  # A notifier stores this JSON with its place.


class DeliveryEnded(Change):
    """Keep an event as failed for a subscriber. With no `error`, it is failed no longer."""

    subscriber: str
    seq: int
    error: str | None


class Redeliver(Change):
    """Have failed events delivered again: one, or all. Returns how many."""

    project: str
    name: str
    seq: int | None = None


class DiscardDeliveries(Change):
    """Give up on failed events: one, or all. Returns how many."""

    project: str
    name: str
    seq: int | None = None


class DropSubscriber(Change):
    """Forget a subscriber that no live worker declares. Returns its name with its events."""

    project: str
    name: str


class Refuse(Change):
    """Raise this `GivewayError`, in place of a command that is known to fail with it."""

    kind: str
    message: str


class Explain(Query):
    run_id: int


class IsServed(Query):
    """Returns whether a permanent worker can take the run, or the run has ended."""

    run_id: int


class ReadInbox(Query):
    """Wake the scheduler to read the inbox. The reply comes once it has."""


class Loans(Query):
    """Returns a `LentSlot` for each slot of a queue that is lent."""


class Workers(Query, tag="Workers3"):
    """Returns a `WorkerInfo` for each worker that the scheduler knows."""


class LiveVersions(Query):
    """Returns the project, flow and version of each versioned flow that has live runs."""


class Watch(Query):
    """Returns `Verdict`s once the runs have ended; with `fail_fast`, the first bad one alone."""

    run_ids: list[int]
    fail_fast: bool = False


def union_of(base: type[Message]) -> object:
    """Return the union of the concrete messages under `base`, which msgspec needs to decode."""
    subclasses = base.__subclasses__()
    return reduce(or_, map(union_of, subclasses)) if subclasses else base


if TYPE_CHECKING:
    AnyChange = Change
    AnyCommand = Command
else:
    AnyChange, AnyCommand = union_of(Change), union_of(Command)

"""What a worker tells the scheduler. Each can be sent twice, after a lost connection."""

from typing import TYPE_CHECKING

from msgspec import Struct

from giveway.common.catalog import Catalog
from giveway.common.commands import AnyChange, Message, union_of
from giveway.common.outcomes import Outcome
from giveway.common.status import Status
from giveway.common.waits import WaitSpec

MAX_STEPS_IN_FLIGHT = 100  # A run's activity names this many at most.


class Report(Message):
    """A message from a worker."""


class Hello(Report):
    worker_id: str
    catalog: Catalog
    held: dict[int, int]  # It maps each run that the worker already has to its epoch.
    queues: list[str] | None = None
    only_for_run: int | None = None
    draining: bool = False


class CatalogChanged(Report):
    """The worker's flows have changed."""

    catalog: Catalog


class Drain(Report):
    """The worker takes no more runs."""


class RunnerInfo(Struct, gc=False):
    pid: int
    kind: str  # It is process, shared or template.
    memory: int  # These bytes count shared pages in shares, where the system tells.
    runs: list[int]  # They are executing or paused.


class Runners(Report):
    """The worker's processes, for `giveway workers`."""

    runners: list[RunnerInfo]


class Goodbye(Report):
    """The worker leaves for good."""


class Disconnected(Report):
    """The connection has closed. The worker may be dead, or about to reconnect."""


class RunReport(Report):
    """A report that counts only while the run executes at this epoch."""

    run_id: int
    epoch: int


class RecordOutcome(RunReport):
    """Store a step's outcome. Returns its place in the order of delivery."""

    after: int  # The sender has read the run's outcomes up to here.
    outcome: Outcome


class RunCommand(RunReport):
    """Carry out a command for the run. Returns the outcome that stores its result."""

    after: int
    name: str
    digest: str
    command: AnyChange


class BookRateLimit(RunReport):
    """Ask for a turn at a rate limit. Returns the seconds to wait, and whether it is booked."""

    project: str
    limit: str
    interval: float
    is_per_value: bool = False  # A pattern declares it, so its row is removed once it is idle.


class ConfirmOwnership(RunReport):
    """Returns True if the run is still this worker's, after a lapse of its lease."""


class UpdateWaits(RunReport):
    """Open and close waits, and perhaps pause. Returns whether the run is now paused."""

    after: int
    opens: list[WaitSpec]
    closes: list[str] | None = None  # None closes all that `opens` does not name.
    # To pause, the sender gives the number of waits that it knows to be open. If the scheduler has
    # fewer, an outcome is on its way and the run goes on executing.
    pause_on: int | None = None
    needs_unwind: bool = False  # It pauses in a `try` or `with`, which a stop must let it leave.


class ReturnSignal(RunReport):
    """Close a wait for a signal, and give back any that it has taken. Returns True."""

    wait: str
    problem: str | None = None  # It says why the value does not fit. None means a cancellation.


class CleanUp(RunReport):
    """Ask to begin the cleanup. Returns whether the run is now paused, until its children end.

    With `error`, the flow's body has failed, and the run is stopping unless it has attempts left.
    """

    timeout: float
    error: str | None = None
    retry_after: float | None = None


class Overdue(RunReport):
    """Code of the run is past its timeout or its stop. The text is for `why`."""

    text: str | None  # It follows "Run 7 (sync) ". None withdraws it.


class RequestResume(RunReport):
    """A paused run's own timer or I/O has fired: it needs its slots back."""


class RunInterrupted(RunReport):
    """The run's code was cut short and has ended. It must be replayed to go on."""

    crash: str | None = None  # It says how the process ended, if nobody meant it to.
    was_alone: bool = False  # The run had the process to itself, so the crash counts against it.
    needs_unwind: bool | None = None  # It is as in `UpdateWaits`, or None if unknown.


class Finish(RunReport):
    """The attempt is over, with all its cleanup. For a stopping run, `error` is the cleanup's."""

    status: Status
    result: str | None = None
    error: str | None = None
    retry_after: float | None = None  # It is None when another attempt would be no use.


class LogLine(Struct, array_like=True, gc=False):
    number: int
    at: float
    step: str | None
    source: str  # It is stdout, stderr or a logging level.
    text: str


class LogBatch(RunReport):
    lines: list[LogLine]
    activity: str | None = None  # This JSON holds the steps and the progress, if either changed.


if TYPE_CHECKING:
    AnyReport = Report
else:
    AnyReport = union_of(Report)

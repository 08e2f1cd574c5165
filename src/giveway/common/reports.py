"""What a worker tells the scheduler. Each can be sent twice, after a lost connection."""

from msgspec import Struct

from giveway.common.catalog import Catalog
from giveway.common.commands import Change, Message
from giveway.common.outcomes import Outcome
from giveway.common.status import Status, WaitKind


class Report(Message):
    pass


class Hello(Report):
    worker_id: str
    catalog: Catalog
    held: dict[int, int]  # the epoch of each run that it has already been given
    queues: list[str] | None = None
    escorts: int | None = None
    draining: bool = False


class Offer(Report):
    """The worker's flows have changed."""

    catalog: Catalog


class Drain(Report):
    pass


class Gone(Report):
    """The worker leaves."""


class HungUp(Report):
    """Stands for the closing of a connection. The worker may be dead, or about to reconnect."""


class RunReport(Report):
    """Counts only while the run executes at this epoch."""

    run_id: int
    epoch: int


class Record(RunReport):
    """Store a step's outcome. Answers its place in the order of delivery."""

    after: int  # the sender has read the run's outcomes up to here
    outcome: Outcome


class Once(RunReport):
    """Carry out a command for the run, and store its answer as an outcome. Answers that."""

    after: int
    name: str
    digest: str
    command: Change


class Permit(RunReport):
    """Ask for a turn at a rate limit. Answers the seconds to wait, and whether it is booked."""

    project: str
    limit: str
    interval: float


class Confirm(RunReport):
    """Answers True if the run is still this worker's, after a lapse of its lease."""


class WaitSpec(Struct, array_like=True, gc=False):
    name: str
    kind: WaitKind
    digest: str = ""
    release: bool = False
    seconds: float | None = None  # the length of a sleep, or the timeout of any other wait
    run_ids: list[int] = []
    fail_fast: bool = False
    parallel: bool = False
    question: str | None = None


class Await(RunReport):
    """Open and close waits, and perhaps pause. Answers whether the run is now paused."""

    after: int
    opens: list[WaitSpec]
    closes: list[str] | None = None  # None closes all that `opens` does not name
    # To pause, the number of waits that the sender knows to be open. If the scheduler has fewer,
    # an outcome is on its way and the run goes on executing.
    pause_on: int | None = None


class Wake(RunReport):
    """A paused run's own timer or I/O has fired: it needs its slots back."""


class HandBack(RunReport):
    """The worker has unwound the run, to be replayed elsewhere."""


class Finish(RunReport):
    status: Status
    result: str | None = None
    error: str | None = None
    retry_after: float | None = None  # None when another attempt would be no use


class LogLine(Struct, array_like=True, gc=False):
    number: int
    at: float
    step: str | None
    source: str  # stdout, stderr or a logging level
    text: str


class Notes(RunReport):
    lines: list[LogLine]
    activity: str | None = None  # JSON of the step in flight and the progress, if either changed


AnyReport = (
    Hello
    | Offer
    | Drain
    | Gone
    | HungUp
    | Record
    | Once
    | Permit
    | Confirm
    | Await
    | Wake
    | HandBack
    | Finish
    | Notes
)

"""The messages between a supervisor, its templates and its runners.

A runner also sends the reports of `common.reports`, and gets the scheduler's orders and replies.
"""

import signal
import struct
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct

from giveway.common import reports
from giveway.common.catalog import Catalog
from giveway.common.commands import Message
from giveway.common.wire import Execute, OutcomeReady

DRAIN_GRACE = 30.0  # Steps get this many seconds to finish when their worker leaves.
STOP_GRACE = 3.0  # A step is interrupted this many seconds after it was asked to stop.
KILL_AFTER = 2.0  # Its process is killed this many seconds after the interrupt.
LEAVE_TIMEOUT = 5.0  # A worker that leaves waits this many seconds for a scheduler's reply.
TICK = 0.05  # Deadlines and logs are checked at this interval while anything executes.

# This signal has a runner check its deadlines. Few programs use it, and by default it is ignored.
DEADLINE_SIGNAL = signal.SIGURG

DATABASE_VARIABLE = "GIVEWAY_WORKER_DB"  # It tells a template which database is already in use.

# A request to a template is one number: FORK or IMPORT, sent with the new runner's descriptors, or
# the process id of a runner to reap.
REQUEST = struct.Struct("i")
FORK = -1
IMPORT = -2


class End(StrEnum):
    """How an execution is to end."""

    MOVE = "move"  # It ends at its next step, and goes on elsewhere.
    STOP = "stop"  # It ends now, and cleans up.
    HAND_BACK = "hand back"  # It ends now, and goes on elsewhere.
    FORCE = "force"  # It ends now, with no cleanup.
    FORGET = "forget"  # It ends now with no report, since the run is paused or over.


# An execution that unwinds for one of these reasons may be given a later one.
URGENCY = {None: 0, End.HAND_BACK: 1, End.FORCE: 2, End.FORGET: 3}


class DatabaseInfo(Struct, frozen=True):
    name: str
    location: str
    id: str
    file_store_id: str


class SubscriberSpec(Struct, frozen=True):
    """A subscriber's options. With `every`, it gets no events and is called at that interval."""

    name: str
    project: str
    kinds: tuple[str, ...] = ()
    retries: int = 0
    backoff: float = 1.0
    every: float | None = None
    file: str | None = None
    # A notifier has these. It is called with messages about its events, and not with the events.
    occasions: tuple[str, ...] | None = None
    groups: bool = True


class EventRow(NamedTuple):
    seq: int
    at: float
    run_id: int | None
    kind: str
    data: str  # JSON
    flow: str | None


class Loaded(Message):
    """A template's word that it has imported the flows, or has failed to with `error`."""

    database: str | None = None  # It is None if a file that does not load may name it.
    catalog: Catalog = msgspec.field(default_factory=Catalog)
    subscribers: list[SubscriberSpec] = msgspec.field(default_factory=list)
    flow_files: list[str] = msgspec.field(default_factory=list)
    error: str | None = None
    unforkable: str | None = None  # It names what the import has left that a fork would break.
    secrets: dict[str, str] = msgspec.field(default_factory=dict)


class Changed(Message):
    """A template's word that its files have been edited."""


class Reaped(Message):
    """A template's reply with the exit status of a runner, if that is known."""

    pid: int
    status: int | None


class Setup(Message):
    """A runner's settings, which are its first message."""

    worker_id: str
    database: DatabaseInfo
    stop_grace: float
    echo: bool
    mark: str = ""
    is_shared: bool = True


class EndExecution(Message):
    """The order to end an execution."""

    run_id: int
    epoch: int
    how: End
    by: float  # The code is interrupted at this time of the machine's monotonic clock.


class Deliver(Message):
    """The order to call a subscriber. The runner replies with `DeliveryResult`."""

    subscriber: str
    event: EventRow | None


class Ping(Message):
    """A message that the runner sends back, unless something holds its GIL."""


class Ready(Message):
    pid: int
    error: str | None = None  # It says why the runner could not import the flows.


class DeliveryResult(Message):
    error: str | None


class Secret(Message):
    name: str
    value: str


class Read(Message):
    """A request to call a method of the supervisor's `History`."""

    method: str
    arguments: list[int]


class StepBegun(reports.RunReport):
    """Notice of the start of a step that has a timeout, or runs on another machine."""

    name: str
    after: int = 0  # See `RecordOutcome`.
    kind: str = ""
    digest: str = ""
    attempt: int = 1
    timeout: float | None = None
    retry_after: float | None = None  # It applies if the step times out.
    is_remote: bool = False  # Killing its runner would not end it.
    began: float = 0.0  # The time is of the machine's monotonic clock.


class StepAbandoned(reports.RunReport):
    """Notice that a step which sent `StepBegun` has ended with no outcome."""

    name: str


class Interrupted(Message):
    """Notice that an exception was thrown into the runner's code, so it must not be reused."""


class ThreadsLeft(Message):
    """Notice that the run has left threads at work, so its runner must take no other."""


class Printed(reports.RunReport):
    """Output that has been flushed in the midst of a line."""

    step: str | None
    source: str
    text: str


class Released(reports.RunReport):
    """Notice that the execution has ended with nothing to report."""


ToScheduler = (
    reports.RecordOutcome
    | reports.RunCommand
    | reports.BookRateLimit
    | reports.ConfirmOwnership
    | reports.UpdateWaits
    | reports.ReturnSignal
    | reports.CleanUp
    | reports.RequestResume
    | reports.RunInterrupted
    | reports.Finish
    | reports.LogBatch
)
RunNotice = StepBegun | StepAbandoned | Printed | Released
RunnerNotice = Ready | Ping | DeliveryResult | Secret | Read | Interrupted | ThreadsLeft
FromRunner = ToScheduler | RunNotice | RunnerNotice


class RunnerRequest(Struct, array_like=True, gc=False):
    seq: int  # It is 0 if no reply is needed.
    body: FromRunner


Order = Setup | Execute | OutcomeReady | EndExecution | Deliver | Ping
FromTemplate = Loaded | Changed | Reaped

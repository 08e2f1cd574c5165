"""What a run's steps, calls and waits came to. Replay delivers these again, in `seq` order."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from giveway.common.errors import RunFailed, RunStopped
from giveway.common.status import Status


class Result(StrEnum):
    DONE = "done"
    FAILED = "failed"
    RETRYING = "retrying"  # one failed attempt of a step that has more
    TIMED_OUT = "timed_out"


STEP = "step"
SETUP = "setup"  # a step that declares a cleanup
CLEANUP = "cleanup"  # a declared cleanup, or any step or call of a run that is stopping
CALL = "call"  # a start, or any other command; the remaining kinds are `WaitKind`s


# Ends the name of an outcome that came after a failure which a retry has forgotten. The flow may
# take another way now, so such an outcome goes to a call with its arguments, whatever the count.
LOOSE = "~"


class Outcome(Struct, array_like=True, gc=False):
    seq: int
    name: str  # what was called and the how-manieth time, such as "fetch#2"
    kind: str
    digest: str  # of the arguments
    status: Result
    value: str  # JSON
    attempt: int = 1
    started_at: float = 0.0
    ended_at: float = 0.0

    @property
    def label(self) -> str:
        return self.name.rpartition("#")[0]

    @property
    def is_loose(self) -> bool:
        return LOOSE in self.name.rpartition("#")[2]


class Failure(Struct, omit_defaults=True):
    """An exception, as far as JSON can hold it."""

    module: str
    name: str
    message: str
    args: list[Any] | None = None
    attributes: dict[str, Any] = {}
    traceback: str = ""
    retry_after: float | None = None  # seconds, if another attempt follows


class Verdict(Struct, array_like=True, gc=False):
    """How a run ended, for those that waited on it."""

    run_id: int
    flow: str
    status: Status
    result: str | None
    cause: str | None  # its error or its stop reason

    def as_error(self) -> RunFailed | RunStopped:
        who = f"Run {self.run_id} ({self.flow})"
        if self.status is Status.STOPPED:
            return RunStopped(f"{who} was stopped: {self.cause}", self.run_id)
        headline, _, details = (self.cause or "").partition("\n\n")
        # Along a chain of parents, name the run at the bottom rather than every one on the way.
        error = RunFailed(f"{who} failed: {_shorten(headline)}", self.run_id)
        if details:
            error.add_note(details)
        return error


def _shorten(headline: str) -> str:
    marker = "RunFailed: "
    return marker + headline.rpartition(marker)[2] if headline.startswith(marker) else headline

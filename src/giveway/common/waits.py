"""The definition of a wait, which workers send, the kernel holds and the store keeps."""

from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct


class WaitKind(StrEnum):
    """What a run can wait for. Each kind has an entry in `TRAITS`."""

    RUNS = "runs"
    SLEEP = "sleep"
    BLOCKERS = "blockers"
    STEPS = "steps"
    ASK = "ask"
    SIGNAL = "signal"
    BACKOFF = "backoff"  # This one lies between a step's attempts.
    NEXT_ATTEMPT = "next_attempt"  # This one lies between a flow's attempts.
    TIMER = "timer"  # This one is a timer of asyncio's in a flow's body.


class Traits(NamedTuple):
    """What differs between the kinds of wait. `why` and `advice` are format strings."""

    waits_for: Literal["runs", "tasks", "timer", "person", "signal"]
    why: str
    advice: str | None = None
    times_out: bool = True  # If false, reaching the deadline is the wait's normal end.


TRAITS = {
    WaitKind.RUNS: Traits("runs", "is paused, waiting on {pending}"),
    WaitKind.BLOCKERS: Traits("tasks", "is paused at a Wait, waiting on {pending}"),
    WaitKind.STEPS: Traits("tasks", "is paused at Run steps, waiting on {pending}"),
    WaitKind.ASK: Traits(
        "person", "waits for a person to answer its question", "Run `giveway answer {id} VALUE`."
    ),
    WaitKind.SIGNAL: Traits(
        "signal", "waits for the signal {signal!r}{until}", "To send it, run `{send} VALUE`."
    ),
    WaitKind.SLEEP: Traits("timer", "sleeps until {end}", times_out=False),
    WaitKind.BACKOFF: Traits("timer", "backs off from step {step} until {end}", times_out=False),
    WaitKind.NEXT_ATTEMPT: Traits(
        "timer", "rests before attempt {attempt} until {end}", times_out=False
    ),
    WaitKind.TIMER: Traits("timer", "waits for a timer of its own until {end}"),
}


class SignalTerms(Struct, omit_defaults=True, gc=False):
    """Which signal a wait takes."""

    name: str
    schema: str = ""  # This is the JSON Schema of the value. An empty one allows any.
    declined: tuple[int, ...] = ()  # These signals fit the schema, and not the flow's own checks.
    turn: int = 0  # The scheduler sets it. Of the waits for one name, the lowest is served first.


class WaitSpec(Struct, omit_defaults=True, gc=False):
    """The terms of one wait. The names of its fields are part of the stored formats."""

    name: str
    kind: WaitKind
    digest: str = ""
    release: bool = False
    seconds: float | None = None  # This is the length of a sleep, or the timeout of another wait.
    targets: list[int] = []  # These are run ids, or the ids of the tasks waited on so far.
    fail_fast: bool = False
    parallel: bool = False
    question: str | None = None
    # The scheduler sets these two. A wait that is opened again brings its first `opened_at`.
    opened_at: float = 0.0
    deadline: float | None = None
    signal: SignalTerms | None = None

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]

    @property
    def question_id(self) -> str:
        """Return what tells this question from any other, also from one that a retry asks anew."""
        import hashlib

        asked = f"{self.name} {float(self.opened_at)!r} {self.question}"
        return hashlib.sha256(asked.encode(errors="replace")).hexdigest()[:16]

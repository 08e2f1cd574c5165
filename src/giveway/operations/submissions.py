"""Carrying out a form at most once, however often and to whichever server it is sent."""

import hashlib
import time

from giveway.common.errors import Refused
from giveway.operations.client import Client
from giveway.store import submissions

_LONGEST = 15.0  # seconds after which a submission with no outcome counts as interrupted
_POLL = 0.05

INTERRUPTED = b"interrupted"  # This is the outcome of a form that an error has ended half way.


def key_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:7]) + 1


def claim(client: Client, key: int) -> bytes | None:
    """Return None if the caller is to carry out the form, and else the first copy's outcome."""
    while True:
        with client.db.writing() as sql:
            earlier = submissions.claim(sql, key, time.time())
        if earlier is None or earlier.outcome not in (b"", INTERRUPTED):
            return earlier and earlier.outcome
        if earlier.outcome or abs(time.time() - earlier.at) > _LONGEST:
            raise Refused(
                "This form has been sent before, and may have been carried out, or part of it. "
                "Check what has happened before you try again."
            )
        time.sleep(_POLL)


def finish(client: Client, key: int, outcome: bytes | None) -> None:
    """Keep the outcome for a day. With None nothing was done, so the form may be sent again."""
    with client.db.writing() as sql:
        if outcome is None:
            submissions.release(sql, key)
        else:
            submissions.finish(sql, key, outcome)

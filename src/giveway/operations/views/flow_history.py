"""How a flow's latest ended runs went: outcomes and times by period, and errors by kind."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from giveway.common.status import Status
from giveway.store import flow_history
from giveway.store.database import Sql
from giveway.store.flow_history import EndedRun
from giveway.store.run_rows import read_state

MAX_RUNS = 2_000

_MIN_PERIODS, _MAX_PERIODS = 12, 40
_LENGTHS = [
    *(unit * factor for unit in (1, 60) for factor in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(86_400 * days for days in (1, 2, 7, 14, 30, 90, 365, 3650)),
]
# Quoted text, and words with a digit, are what differs between two errors of one kind.
_DETAIL = re.compile(r"""((?<!\w)'[^']*'|"[^"]*"|(?<![\w-])[\w-]*\d[\w-]*(?:[.:,]\d[\w-]*)*)""")


class Spread(NamedTuple):
    """Some lengths of time, in seconds."""

    median: float
    longest: float


class Summary(NamedTuple):
    outcomes: Counter[str]
    took: Spread | None  # Runs that never began count in neither.
    queued: Spread | None


class Period(NamedTuple):
    start: float
    end: float
    summary: Summary


class ErrorKind(NamedTuple):
    id: str
    text: str  # It has "…" where its errors differ.
    run_ids: list[int]  # The newest is first.
    last_at: float

    @property
    def common_text(self) -> str:
        """Return the longest text that all its errors have."""
        return max(self.text.split("…"), key=len).strip()


class FlowHistory:
    def __init__(self, sql: Sql, project: str, flow: str) -> None:
        found = flow_history.latest_ended(sql, project, flow, MAX_RUNS + 1)
        self._runs, self.is_whole = found[:MAX_RUNS], len(found) <= MAX_RUNS
        self.count = len(self._runs)
        self.since = min((run.created_at for run in self._runs), default=None)

    def summary(self) -> Summary:
        return _summary(self._runs)

    def count_late(self) -> int:
        """Count the runs that had not ended at their deadline."""
        deadlines = (read_state(run.standing).deadline for run in self._runs)
        return sum(it is not None and it.has_passed for it in deadlines)

    def periods(self) -> list[Period]:
        """Group the runs by when they were first queued, into equal periods of a round length."""
        if self.since is None:
            return []
        span = max(run.created_at for run in self._runs) - self.since
        length = next((it for it in _LENGTHS if span / it < _MAX_PERIODS - 1), _LENGTHS[-1])
        grouped = defaultdict(list)
        for run in self._runs:
            grouped[math.floor(run.created_at / length)].append(run)
        first, last = min(grouped), max(grouped)
        if self.is_whole:  # Otherwise an empty period would pass for one without runs.
            first = min(first, last - _MIN_PERIODS + 1)
        return [
            Period(n * length, (n + 1) * length, _summary(grouped[n]))
            for n in range(first, last + 1)
        ]

    def error_kinds(self) -> list[ErrorKind]:
        """Group the failed runs by the first lines of their errors, the commonest first."""
        grouped = defaultdict(list)
        for run in self._runs:
            if run.status == Status.FAILED:
                name, colon, message = (run.error or "").partition("\n")[0].partition(":")
                # The parts alternate between wording and details. A class's name is no detail.
                parts = _DETAIL.split(colon + message)
                parts[0] = name + parts[0]
                grouped["\n".join(parts[::2])].append((run, parts))
        kinds = [_error_kind(wording, found) for wording, found in grouped.items()]
        return sorted(kinds, key=lambda kind: (-len(kind.run_ids), -kind.last_at))


def _error_kind(wording: str, found: list[tuple[EndedRun, list[str]]]) -> ErrorKind:
    places = zip(*(parts for _, parts in found), strict=True)
    return ErrorKind(
        hashlib.sha256(wording.encode()).hexdigest()[:16],
        "".join(texts[0] if len(set(texts)) == 1 else "…" for texts in places),
        [run.id for run, _ in found],
        max(run.ended_at for run, _ in found),
    )


def _summary(runs: Sequence[EndedRun]) -> Summary:
    begun = [(it.queued_at, it.began_at, it.ended_at) for it in runs if it.began_at is not None]
    return Summary(
        Counter(run.status for run in runs),
        _spread([ended - began for _, began, ended in begun]),
        _spread([began - queued for queued, began, _ in begun]),
    )


def _spread(lengths: list[float]) -> Spread | None:
    if not lengths:
        return None
    lengths.sort()
    median = (lengths[len(lengths) // 2] + lengths[(len(lengths) - 1) // 2]) / 2
    return Spread(max(median, 0), max(lengths[-1], 0))

"""One execution's view of its run's stored outcomes."""

from collections import deque
from collections.abc import Callable

from giveway.common.outcomes import Outcome, Result
from giveway.common.values import digest_forms
from giveway.workers import outages
from giveway.workers.history import History

_ALL = 2**62


class Journal:
    def __init__(self, history: History, run_id: int) -> None:
        self._history = history
        self._run_id = run_id
        self._calls: dict[str, int] = {}
        self._loose: dict[tuple[str, str], deque[str]] = {}
        self.read_up_to = 0
        self.undelivered: dict[str, Outcome] = {}
        self.failed_attempts: dict[str, Outcome] = {}  # each unfinished step's latest
        self.replays = 0  # how many outcomes of earlier executions are still to be delivered
        self._replayed_up_to = 0
        self.on_news: Callable[[Outcome], None] | None = None

    def name(self, label: str, digest: str) -> str:
        """Calls are known by name and count, so code that adds another step still fits."""
        count = self._calls[label] = self._calls.get(label, 0) + 1
        name = f"{label}#{count}"
        if self._loose and name not in self.undelivered:
            for form in digest_forms(digest):
                if self._loose.get((label, form)):
                    return self._loose[label, form].popleft()
        return name

    def recall(self, stored: list[Outcome]) -> None:
        """Take in what earlier executions stored."""
        for outcome in stored:
            self._add(outcome)
        self.replays, self._replayed_up_to = len(self.undelivered), self.read_up_to
        for outcome in self.undelivered.values():
            if outcome.is_loose:
                key = outcome.label, digest_forms(outcome.digest)[0]
                self._loose.setdefault(key, deque()).append(outcome.name)

    def deliver(self, name: str) -> Outcome:
        outcome = self.undelivered.pop(name)
        outcome.value = self.value_of(outcome)
        # Something new ends the replay, whatever changed code has left unasked for.
        self.replays = self.replays - 1 if outcome.seq <= self._replayed_up_to else 0
        return outcome

    def value_of(self, outcome: Outcome) -> str:
        """A large value is read only when it is needed, so that a replay holds one at a time."""
        return outcome.value or self._read(outcome.seq - 1, 1)[0].value

    def catch_up(self) -> None:
        for outcome in self._read(self.read_up_to, _ALL):
            self._add(outcome)

    def stored(self, outcome: Outcome) -> None:
        """The scheduler has just stored this. Others, such as a wait's, may have come before it."""
        if outcome.seq == self.read_up_to + 1:
            self._add(outcome)
        else:
            self.catch_up()

    def _read(self, after: int, limit: int) -> list[Outcome]:
        run_id = self._run_id
        return outages.outlast(lambda: self._history.outcomes(run_id, after, limit), run_id)

    def _add(self, outcome: Outcome) -> None:
        self.read_up_to = outcome.seq
        if outcome.status is Result.RETRYING:
            self.failed_attempts[outcome.name] = outcome
            return
        self.failed_attempts.pop(outcome.name, None)
        self.undelivered[outcome.name] = outcome
        if self.on_news is not None:
            self.on_news(outcome)

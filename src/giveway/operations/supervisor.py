"""A supervisor schedules and stays alive, while users' code runs in its child processes.

When flow files change it starts a new generation of children. The old one retires only once the
new one works, so an edit that cannot be loaded stops nothing.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from giveway.common.errors import GivewayError
from giveway.operations import lifeline
from giveway.operations.child_process import ENDED, ChildProcess
from giveway.operations.client import Client
from giveway.operations.hosting import Candidate

log = logging.getLogger("giveway")

_KILL_AFTER = 10.0  # seconds past the grace period
_STEADY_AFTER = 10.0  # a child that lived this long is restarted at once
_MAX_RESTART_DELAY = 5.0

News = tuple["_Child", str, str]  # who, one of the lifeline's kinds or `ENDED`, and the text


class _Child(ChildProcess):
    def __init__(self, command: list[str], generation: int, tell: Callable[[News], None]) -> None:
        self.generation = generation
        self.began = time.monotonic()
        self.may_have_runs = False
        self.is_retiring = False
        super().__init__(command, tell)

    def begin(self) -> None:
        self.may_have_runs = True
        self.order(lifeline.BEGIN)

    def retire(self) -> None:
        self.is_retiring = True
        if self.may_have_runs:
            self.order(lifeline.RETIRE)
        else:
            self.kill_group()


class Supervisor:
    def __init__(self, command: list[str], processes: int, grace: float) -> None:
        """`command` starts a process that takes hold of a `Lifeline` and then works."""
        self._command, self._processes, self._grace = command, processes, grace
        self._children: list[_Child] = []
        self._news: SimpleQueue[News | None] = SimpleQueue()  # None is a request to stop
        self._location = ""
        self._newest = 0  # generations
        self._working = 0
        self._last_change = ""
        self._restart_delay = 0.0

    def stop(self) -> None:
        """Drain; a second call stops waiting for that. Safe in a signal handler."""
        self._news.put(None)

    def run(self, on_ready: Callable[[Client], None]) -> None:
        try:
            self._start_generation()
            if (first := self._news.get()) is None:
                return
            if first[1] != lifeline.DATABASE:
                raise GivewayError("The worker process ended before it had loaded the flows.")
            self._location = first[2]
            self._supervise(Client(self._location), first[0], on_ready)
        finally:
            for child in self._children:
                child.kill_group()

    def _supervise(self, client: Client, first: _Child, on_ready: Callable[[Client], None]) -> None:
        candidate = Candidate(client, yields_to_supervisors=False)
        with ExitStack() as leaving:
            leaving.callback(candidate.withdraw)
            leaving.enter_context(client.rendezvous.supervising())
            threading.Thread(target=candidate.stand_for_ever, daemon=True).start()
            first.begin()
            on_ready(client)
            while (news := self._news.get()) is not None:
                self._hear(*news)
            self._drain()

    def _hear(self, child: _Child, kind: str, text: str) -> None:
        if kind == ENDED:
            self._bury(child)
            if not child.is_retiring:
                self._replace(child, text)
        elif child.is_retiring:
            pass
        elif kind == lifeline.DATABASE and text == self._location:
            child.begin()
        elif kind == lifeline.DATABASE:
            log.warning("The flows name another database now. Restart this command to use it.")
            child.kill_group()
        elif kind == lifeline.WORKING and child.generation > self._working:
            self._working = child.generation
            self._retire(lambda generation: generation < self._working)
            log.info(text if self._working == 1 else f"Reloaded. {text}")
        elif kind == lifeline.OUTDATED and text != self._last_change:
            self._last_change = text
            self._retire(lambda generation: generation > self._working)
            self._start_generation()

    def _replace(self, dead: _Child, fate: str) -> None:
        if dead.generation > self._working > 0:
            self._retire(lambda generation: generation > self._working)
            log.warning(
                "The changed flows were not loaded (%s). Going on with the earlier ones.", fate
            )
            return
        is_steady = time.monotonic() - dead.began > _STEADY_AFTER
        longer = min(self._restart_delay * 2 + 0.05, _MAX_RESTART_DELAY)
        self._restart_delay = 0.0 if is_steady else longer
        log.warning("A worker process ended (%s). Starting another.", fate)
        time.sleep(self._restart_delay)
        self._spawn(dead.generation)

    def _retire(self, is_over: Callable[[int], bool]) -> None:
        for child in self._children:
            if is_over(child.generation) and not child.is_retiring:
                child.retire()

    def _drain(self) -> None:
        for child in self._children:
            if child.may_have_runs:
                child.process.terminate()
            else:
                child.kill_group()
        deadline = time.monotonic() + self._grace + _KILL_AFTER
        with suppress(Empty):
            while self._children:
                news = self._news.get(timeout=max(deadline - time.monotonic(), 0))
                if news is None:
                    break
                if news[1] == ENDED:
                    self._bury(news[0])

    def _start_generation(self) -> None:
        self._newest += 1
        for _ in range(self._processes):
            self._spawn(self._newest)

    def _spawn(self, generation: int) -> None:
        self._children.append(_Child(self._command, generation, self._news.put))

    def _bury(self, child: _Child) -> None:
        self._children.remove(child)
        child.bury()

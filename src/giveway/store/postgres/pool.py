"""The connections of one process."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import psycopg

from giveway.common import forking
from giveway.store.postgres.connection import Connection

TURNS = 6  # transactions at once, of those that wait for a turn
_PATIENCE = 2.0  # seconds; then it goes ahead, since it may be inside one of those that it awaits
_KEPT_FOR = 10.0  # seconds unused


class Pool:
    """Hundreds of runs may read at one moment, and a server takes 100 connections by default."""

    def __init__(self, connect: Callable[[], "psycopg.Connection[Any]"]) -> None:
        self._connect = connect
        self._idle: deque[tuple[Connection, float]] = deque()
        self.disown()
        forking.disown_in_children(self)

    def take(self, *, in_turn: bool) -> Connection:
        """Leases and the scheduler wait for no turn: there are few of them, and they are urgent."""
        if in_turn:
            with suppress(Empty):
                self._turns.get(timeout=_PATIENCE)
        try:
            connection = self._idle.pop()[0]
        except IndexError:
            connection = Connection(self._connect, self._give_back)
        if in_turn:
            self._in_turn.add(connection)
        return connection

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def disown(self) -> None:
        self._in_turn: set[Connection] = set()
        self._turns: SimpleQueue[None] = SimpleQueue()
        for _ in range(TURNS):
            self._turns.put(None)

    def _give_back(self, connection: Connection) -> None:
        now, had_turn = time.monotonic(), connection in self._in_turn
        self._in_turn.discard(connection)
        self._idle.append((connection, now))
        if had_turn and self._turns.qsize() < TURNS:
            self._turns.put(None)
        with suppress(IndexError):
            while len(self._idle) > 2 * TURNS or self._idle[0][1] < now - _KEPT_FOR:
                self._idle.popleft()[0].close()

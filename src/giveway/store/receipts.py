"""The answer to each client's latest command.

A scheduler can die, or a connection be cut, between a commit and its answer. The client then sends
the command again, and is answered from here, so that it is not carried out twice.
"""

from typing import Any

import msgspec

from giveway.common.wire import Request
from giveway.store.database import Sql

_KEPT_FOR = 86_400.0  # seconds
_SWEEP_EVERY = 3600.0
_SAVE = """INSERT INTO giveway_receipts VALUES (?, ?, ?, ?) ON CONFLICT (client)
    DO UPDATE SET seq = excluded.seq, at = excluded.at, answer = excluded.answer"""
_encode = msgspec.msgpack.Encoder().encode


class Receipts:
    """Those of the connected clients are in memory too."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, Any]] = {}
        self._unsaved: dict[int, tuple[int, Any]] = {}
        self._next_sweep = 0.0

    def find(self, sql: Sql, request: Request) -> tuple[Any] | None:
        # Through a tunnel, a request can arrive after its own second copy.
        if (latest := self._latest.get(request.client)) and request.seq <= latest[0]:
            return latest[1:]
        found = find(sql, request) if request.resent else None
        if found is not None:
            self._latest[request.client] = request.seq, found[0]
        return found

    def add(self, request: Request, answer: Any) -> None:
        if request.client:
            self._latest[request.client] = self._unsaved[request.client] = request.seq, answer

    def forget(self, client: int) -> None:
        """Its row stays: a client that was only cut off will ask again."""
        self._latest.pop(client, None)

    def save(self, sql: Sql, now: float) -> None:
        while self._unsaved:
            client, (seq, answer) = self._unsaved.popitem()
            sql.run(_SAVE, (client, seq, now, _encode(answer)))
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_EVERY
            sql.run("DELETE FROM giveway_receipts WHERE at < ?", (now - _KEPT_FOR,))


def find(sql: Sql, request: Request) -> tuple[Any] | None:
    statement = "SELECT answer FROM giveway_receipts WHERE client = ? AND seq = ?"
    row = sql.row(statement, (request.client, request.seq))
    return None if row is None else (msgspec.msgpack.decode(row[0]),)

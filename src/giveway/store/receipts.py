"""The answer to each client's latest command.

A scheduler can die between a commit and its answer. The client then sends the command to the
next one, which answers from here instead of carrying it out twice.
"""

from typing import Any

import msgspec

from giveway.common.wire import Request
from giveway.store.database import Sql

_KEPT_FOR = 86_400.0  # seconds; only the clients of a scheduler that died leave any behind
_SAVE = """INSERT INTO giveway_receipts VALUES (?, ?, ?, ?) ON CONFLICT (client)
    DO UPDATE SET seq = excluded.seq, at = excluded.at, answer = excluded.answer"""
_encode = msgspec.msgpack.Encoder().encode


class Receipts:
    """Those of the connected clients are in memory too."""

    def __init__(self, sql: Sql, now: float) -> None:
        sql.run("DELETE FROM giveway_receipts WHERE at < ?", (now - _KEPT_FOR,))
        self._latest: dict[int, tuple[int, Any]] = {}
        self._changed: set[int] = set()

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
            self._latest[request.client] = request.seq, answer
            self._changed.add(request.client)

    def discard(self, client: int) -> None:
        if self._latest.pop(client, None) is not None:
            self._changed.add(client)

    def save(self, sql: Sql, now: float) -> None:
        while self._changed:
            client = self._changed.pop()
            if (latest := self._latest.get(client)) is None:
                sql.run("DELETE FROM giveway_receipts WHERE client = ?", (client,))
            else:
                sql.run(_SAVE, (client, latest[0], now, _encode(latest[1])))


def find(sql: Sql, request: Request) -> tuple[Any] | None:
    statement = "SELECT answer FROM giveway_receipts WHERE client = ? AND seq = ?"
    row = sql.row(statement, (request.client, request.seq))
    return None if row is None else (msgspec.msgpack.decode(row[0]),)

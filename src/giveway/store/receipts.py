"""The answer to each client's latest command.

A scheduler can die between a commit and its answer. The client then sends the command to the
next one, which answers from here instead of carrying it out twice.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from giveway.store.database import Sql

_KEPT_FOR = 86_400.0  # seconds; only the clients of a scheduler that died leave any behind


def save(sql: Sql, receipts: dict[int, tuple[int, Any]], now: float) -> None:
    sql.run_many(
        """INSERT INTO giveway_receipts VALUES (?, ?, ?, ?) ON CONFLICT (client)
        DO UPDATE SET seq = excluded.seq, at = excluded.at, answer = excluded.answer""",
        [
            (client, seq, now, msgspec.msgpack.encode(answer))
            for client, (seq, answer) in receipts.items()
        ],
    )


def find(sql: Sql, client: int, seq: int) -> tuple[Any] | None:
    row = sql.row("SELECT answer FROM giveway_receipts WHERE client = ? AND seq = ?", (client, seq))
    return None if row is None else (msgspec.msgpack.decode(row[0]),)


def discard(sql: Sql, clients: Iterable[int]) -> None:
    sql.run_many("DELETE FROM giveway_receipts WHERE client = ?", [(client,) for client in clients])


def expire(sql: Sql, now: float) -> None:
    sql.run("DELETE FROM giveway_receipts WHERE at < ?", (now - _KEPT_FOR,))

"""The receipts of submitted forms. They lie among the clients' receipts, under negative ids."""

from typing import NamedTuple

from giveway.store.database import Sql


class Submission(NamedTuple):
    at: float
    outcome: bytes  # It is empty until the form has been carried out.


def claim(sql: Sql, key: int, now: float) -> Submission | None:
    """Record a submission, or return the earlier one that has its key."""
    row = sql.row("SELECT at, answer FROM giveway_receipts WHERE client = ?", (-key,))
    if row is not None:
        return Submission(row[0], bytes(row[1]))
    sql.run("INSERT INTO giveway_receipts VALUES (?, 0, ?, ?)", (-key, now, b""))
    return None


def finish(sql: Sql, key: int, outcome: bytes) -> None:
    sql.run("UPDATE giveway_receipts SET answer = ? WHERE client = ?", (outcome, -key))


def release(sql: Sql, key: int) -> None:
    sql.run("DELETE FROM giveway_receipts WHERE client = ?", (-key,))

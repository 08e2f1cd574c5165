"""The tunnels' unlogged tables: packets in `giveway_mail`, and addresses in `giveway_mailboxes`.

A crash of the server empties both, so a missing address reveals a loss that a pooler has hidden.
"""

from typing import NamedTuple

from giveway.common.errors import StorageError
from giveway.store.database import Sql
from giveway.store.postgres import leases
from giveway.store.postgres.database import Postgres
from giveway.store.postgres.dialect import CHANNEL_PREFIX, SNAPSHOT

_ADDRESS_LEASES = 4  # An address outlasts its process by this many leases.


class Packet(NamedTuple):
    peer: str  # This is the address that it goes to, or has come from.
    tunnel: int  # The number is negated in the packet that opens the tunnel.
    data: bytes  # Empty data closes the tunnel.


def register(sql: Sql, address: str, *, is_direct: bool) -> None:
    pid = "pg_backend_pid()" if is_direct else "0"
    statement = f"INSERT INTO giveway_mailboxes VALUES (?, {leases.UNTIL}, {pid})"
    sql.rows(statement, (address, _ADDRESS_LEASES * leases.length()))


def pid_of(sql: Sql, address: str) -> int | None:
    """Return the address's server process: 0 behind a pooler, and None if it is not registered."""
    row = sql.row("SELECT pid FROM giveway_mailboxes WHERE address = ?", (address,))
    return None if row is None else int(row[0])


def renew(sql: Sql, address: str) -> None:
    statement = f"UPDATE giveway_mailboxes SET expires_at = {leases.UNTIL} WHERE address = ?"
    sql.rows(statement, (_ADDRESS_LEASES * leases.length(), address))


def unregister(sql: Sql, address: str) -> None:
    sql.rows("DELETE FROM giveway_mailboxes WHERE address = ?", (address,))


def live_addresses(sql: Sql, own: str) -> set[str]:
    """Delete the expired addresses of others, and return the rest."""
    sql.run("DELETE FROM giveway_mailboxes WHERE expires_at < now() AND address != ?", (own,))
    return {address for (address,) in sql.rows("SELECT address FROM giveway_mailboxes")}


def add(sql: Sql, sender: str, packets: list[Packet]) -> None:
    statement = "INSERT INTO giveway_mail (sender, address, tunnel, data) VALUES (?, ?, ?, ?)"
    sql.run_many(statement, [(sender, *packet) for packet in packets])


def notify(sql: Sql, notices: list[tuple[str, str]]) -> None:
    """Notify each address with its payload, which holds no comma."""
    if notices:
        statement = f"""SELECT count(pg_notify('{CHANNEL_PREFIX}' || address, payload))
            FROM unnest(string_to_array(?, ','), string_to_array(?, ',')) AS n (address, payload)"""
        sql.run(statement, [",".join(column) for column in zip(*notices, strict=True)])


def take(sql: Sql, address: str, since: str | None) -> tuple[list[Packet], str]:
    """Delete and return an address's packets, the oldest first, with `since` for the next call."""
    query = "SELECT ctid FROM giveway_mail WHERE address = ?"
    rows, params = sql.added_since(since, query, (address,))
    statement = f"""WITH taken AS (
            DELETE FROM giveway_mail WHERE ctid {sql.in_subquery(rows)}
            RETURNING id, sender, tunnel, data
        ) SELECT * FROM taken
        UNION ALL SELECT 0, {SNAPSHOT}, 0, '' FROM giveway_mailboxes WHERE address = ?"""
    found = sorted(sql.rows(statement, (*params, address)))
    if not found or found[0][0] != 0:
        raise StorageError("The tunnels' address has gone, and packets may have gone with it.")
    return [Packet(sender, tunnel, data) for _, sender, tunnel, data in found[1:]], found[0][1]


def vacuum(db: Postgres) -> None:
    """Clean the tables that are polled, this one and the inbox. Autovacuum comes too seldom."""
    db.rows("""DELETE FROM giveway_mail WHERE sent_at < now() - interval '1 minute'
        AND address NOT IN (SELECT address FROM giveway_mailboxes)""")
    db.rows("VACUUM (SKIP_LOCKED, TRUNCATE false) giveway_inbox, giveway_mail")

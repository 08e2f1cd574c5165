"""Users and their tokens. The kernel knows nothing of them, so any process may write these."""

from typing import NamedTuple

from giveway.common.status import Role
from giveway.store.database import Row, Sql, scalar


class User(NamedTuple):
    id: int
    name: str
    role: Role
    created_at: float


class Token(NamedTuple):
    id: int
    user_id: int
    kind: str
    label: str | None
    created_at: float
    expires_at: float | None


_USER = "u.id, u.name, u.role, u.created_at"
_VALID = "revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?)"


def _user(row: Row) -> User:
    return User(row[0], row[1], Role(row[2]), row[3])


def every(sql: Sql) -> dict[str, User]:
    rows = sql.rows(f"SELECT {_USER} FROM giveway_users u WHERE removed_at IS NULL ORDER BY id")
    return {row[1]: _user(row) for row in rows}


def name_of(sql: Sql, user_id: int) -> str | None:
    """Of a removed user too."""
    name: str | None = scalar(sql, "SELECT name FROM giveway_users WHERE id = ?", (user_id,))
    return name


def save(sql: Sql, name: str, role: Role, now: float) -> User:
    """Add the user, bring back a removed one, or change the role."""
    sql.run(
        """INSERT INTO giveway_users (name, role, created_at) VALUES (?, ?, ?)
        ON CONFLICT (name) DO UPDATE SET role = excluded.role, removed_at = NULL""",
        (name, role.value, now),
    )
    return _user(sql.rows(f"SELECT {_USER} FROM giveway_users u WHERE name = ?", (name,))[0])


def remove(sql: Sql, user_id: int, now: float) -> None:
    sql.run("UPDATE giveway_users SET removed_at = ? WHERE id = ?", (now, user_id))


def add_token(
    sql: Sql,
    user_id: int,
    kind: str,
    digest: str,
    label: str | None,
    now: float,
    expires_at: float | None,
) -> Token:
    sql.run(
        """INSERT INTO giveway_tokens (user_id, kind, hash, label, created_at, expires_at)
        VALUES (?, ?, ?, ?, ?, ?)""",
        (user_id, kind, digest, label, now, expires_at),
    )
    token_id = scalar(sql, "SELECT id FROM giveway_tokens WHERE hash = ?", (digest,))
    return Token(token_id, user_id, kind, label, now, expires_at)


def valid_tokens(sql: Sql, now: float) -> list[Token]:
    statement = f"SELECT {', '.join(Token._fields)} FROM giveway_tokens WHERE {_VALID} ORDER BY id"
    return [Token(*row) for row in sql.rows(statement, (now,))]


def holder(sql: Sql, digest: str, now: float) -> tuple[User, int, str] | None:
    """The user, and the id and kind of the token, if it is valid."""
    row = sql.row(
        f"""SELECT {_USER}, t.id, t.kind
        FROM giveway_tokens t JOIN giveway_users u ON u.id = t.user_id
        WHERE t.hash = ? AND u.removed_at IS NULL AND {_VALID}""",
        (digest, now),
    )
    return None if row is None else (_user(row), row[-2], row[-1])


def was_issued(sql: Sql, digest: str) -> bool:
    return sql.row("SELECT 1 FROM giveway_tokens WHERE hash = ?", (digest,)) is not None


def revoke(sql: Sql, token_ids: list[int], now: float) -> None:
    statement = "UPDATE giveway_tokens SET revoked_at = ? WHERE id = ?"
    sql.run_many(statement, [(now, token_id) for token_id in token_ids])


def discard(sql: Sql, token_id: int) -> None:
    """It stops working and its hash is forgotten. The row stays, so its id is not used again."""
    statement = "UPDATE giveway_tokens SET hash = ?, revoked_at = created_at WHERE id = ?"
    sql.run(statement, (f"discarded {token_id}", token_id))


def server_url(sql: Sql) -> str | None:
    """Where the latest server listened, for sign-in links."""
    url: str | None = scalar(sql, "SELECT value FROM giveway_meta WHERE name = 'server_url'")
    return url


def set_server_url(sql: Sql, url: str) -> None:
    sql.run(
        """INSERT INTO giveway_meta (name, value) VALUES ('server_url', ?)
        ON CONFLICT (name) DO UPDATE SET value = excluded.value""",
        (url,),
    )

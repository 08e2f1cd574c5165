"""Who may use a server: users, their roles, and the secrets that stand for them.

A secret is shown once, when it is made. Only its hash is stored.
"""

import hashlib
import secrets
import time
from enum import StrEnum
from typing import NamedTuple

from giveway.common import checks
from giveway.common.commands import Actor
from giveway.common.errors import GivewayError, InvalidInput, NotFound, Refused, unknown
from giveway.common.status import Role
from giveway.operations.views.shapes import View, moment
from giveway.store import users
from giveway.store.database import Sql
from giveway.store.users import Token, User

FIRST_ADMIN = "admin"
LINK_LIFE = 15 * 60  # seconds
SESSION_LIFE = 14 * 86_400
SHORT_TOKEN = 16  # one with fewer characters might be guessed; only $GIVEWAY_TOKEN can have so few

_FROM_ENVIRONMENT = "$GIVEWAY_TOKEN"  # the label of that token
_OPENED_BY = "opened by token {}"  # the label of a session that ends with a token
_RANKS = {role: rank for rank, role in enumerate(Role)}


class Kind(StrEnum):
    """A secret works only as what it was made for."""

    API = "api"
    LINK = "link"
    SESSION = "session"


class Unauthenticated(GivewayError):
    """The request shows no valid token, link or session."""


class TooManyGuesses(Unauthenticated):
    """The request comes from where many wrong tokens have come."""


class Forbidden(GivewayError):
    """The user's role does not allow this."""


class Identity(NamedTuple):
    """A user, and the token or session that showed who they are."""

    user: User
    token_id: int

    @property
    def actor(self) -> Actor:
        return Actor(self.user.name, self.user.id)

    def may(self, role: Role) -> bool:
        return _RANKS[self.user.role] >= _RANKS[role]

    def require(self, role: Role, what: str) -> None:
        if not self.may(role):
            raise Forbidden(
                f"{what} needs the role {role}, and {self.user.name} has the role {self.user.role}."
            )


def every(sql: Sql) -> View:
    held: dict[int, list[View]] = {}
    for token in users.valid_tokens(sql, time.time()):
        held.setdefault(token.user_id, []).append(_token_view(token))
    items = [{**_view(user), "tokens": held.get(user.id, [])} for user in users.every(sql).values()]
    return {"items": items, "next": None}


def find(sql: Sql, name: str) -> User:
    known = users.every(sql)
    if name not in known:
        raise unknown("user", name, known)
    return known[name]


def name_of(sql: Sql, user_id: int | None) -> str | None:
    return None if user_id is None else users.name_of(sql, user_id)


def add(sql: Sql, name: str, role: str) -> View:
    """The user, with a first API `token`."""
    for known in users.every(sql):
        if known.casefold() == name.casefold():
            raise Refused(f"There is already a user named {known!r}.")
    checked = checks.name("A user's name", name), checks.choice("role", role, Role)
    user = users.save(sql, *checked, time.time())
    return {**_view(user), "token": _issue(sql, user, Kind.API)[0]}


def set_role(sql: Sql, name: str, role: str) -> View:
    checked = checks.choice("role", role, Role)
    return _view(users.save(sql, find(sql, name).name, checked, time.time()))


def remove(sql: Sql, name: str) -> View:
    revoked = revoke(sql, name)
    users.remove(sql, find(sql, name).id, time.time())
    return revoked


def new_token(sql: Sql, name: str, label: str | None = None, life: float | None = None) -> View:
    checked = None if label is None else checks.name("label", label)
    seconds = checks.optional_seconds("The token's life", life)
    secret, token = _issue(sql, find(sql, name), Kind.API, seconds, checked)
    return {**_token_view(token), "user": name, "token": secret}


def revoke(sql: Sql, name: str, token_id: int | None = None) -> View:
    """One of the user's tokens and the sessions that it opened; or all that the user holds."""
    user, now = find(sql, name), time.time()
    held = [token.id for token in users.valid_tokens(sql, now) if token.user_id == user.id]
    if token_id is not None and token_id not in held:
        raise NotFound(f"User {name!r} has no valid token {token_id}.")
    revoked = held if token_id is None else [token_id, *_sessions_of(sql, token_id, now)]
    users.revoke(sql, revoked, now)
    return {"user": name, "revoked": revoked}


def new_link(sql: Sql, name: str, server_url: str) -> View:
    code, token = _issue(sql, find(sql, name), Kind.LINK, LINK_LIFE)
    link = f"{server_url.rstrip('/')}/signin?code={code}"
    return {"user": name, "url": link, "expires_at": moment(token.expires_at)}


def identify(sql: Sql, secret: str, kind: Kind = Kind.API) -> Identity:
    found = users.holder(sql, _hash(secret), time.time())
    if found is None or found[2] != kind:
        raise Unauthenticated(
            {
                Kind.API: "The token is unknown, revoked or expired. "
                "`giveway user token NAME` makes a new one.",
                Kind.LINK: "The sign-in link is unknown, used or expired. "
                "`giveway user link NAME` makes a new one.",
                Kind.SESSION: "The session has ended. Sign in again.",
            }[kind]
        )
    return Identity(found[0], found[1])


def redeem_link(sql: Sql, code: str) -> str:
    """Use the link up, and answer a session's secret. The write lock makes it happen once."""
    identity = identify(sql, code, Kind.LINK)
    sign_out(sql, identity)
    return _issue(sql, identity.user, Kind.SESSION, SESSION_LIFE)[0]


def redeem_token(sql: Sql, secret: str) -> str:
    """Answer the secret of a session that expires, or is revoked, no later than the token."""
    identity, now = identify(sql, secret), time.time()
    token = next(held for held in users.valid_tokens(sql, 0) if held.id == identity.token_id)
    life = SESSION_LIFE if token.expires_at is None else min(token.expires_at - now, SESSION_LIFE)
    return _issue(sql, identity.user, Kind.SESSION, life, _OPENED_BY.format(token.id))[0]


def sign_out(sql: Sql, identity: Identity) -> None:
    users.revoke(sql, [identity.token_id], time.time())


def valid_token_ids(sql: Sql) -> set[int]:
    return {token.id for token in users.valid_tokens(sql, time.time())}


class Welcome(NamedTuple):
    """What a starting server tells the person who started it."""

    token: str | None = None
    link: str | None = None


def open_server(sql: Sql, url: str, given_token: str | None) -> Welcome:
    """See to it that somebody can get in."""
    users.set_server_url(sql, url)
    if given_token is not None:
        _adopt(sql, given_token)
        return Welcome()
    known, token = users.every(sql), None
    if FIRST_ADMIN not in known:
        if any(user.role is Role.ADMIN for user in known.values()):
            return Welcome()
        token = _issue(sql, users.save(sql, FIRST_ADMIN, Role.ADMIN, time.time()), Kind.API)[0]
    return Welcome(token, new_link(sql, FIRST_ADMIN, url)["url"])


def _adopt(sql: Sql, secret: str) -> None:
    """The variable's present value works, and its earlier ones no longer do."""
    if not (secret.isascii() and secret.isprintable()) or " " in secret:
        raise InvalidInput("$GIVEWAY_TOKEN must be printable ASCII with no spaces.")
    digest, now = _hash(secret), time.time()
    if users.holder(sql, digest, now) is not None:
        return
    if users.was_issued(sql, digest):
        raise Refused(
            "The token in $GIVEWAY_TOKEN is revoked or expired. Set another, or unset it."
        )
    for token in users.valid_tokens(sql, now):
        if token.label == _FROM_ENVIRONMENT:
            users.discard(sql, token.id)
            users.revoke(sql, _sessions_of(sql, token.id, now), now)
    admin = users.every(sql).get(FIRST_ADMIN) or users.save(sql, FIRST_ADMIN, Role.ADMIN, now)
    users.add_token(sql, admin.id, Kind.API.value, digest, _FROM_ENVIRONMENT, now, None)


def _sessions_of(sql: Sql, token_id: int, now: float) -> list[int]:
    wanted = Kind.SESSION, _OPENED_BY.format(token_id)
    return [held.id for held in users.valid_tokens(sql, now) if (held.kind, held.label) == wanted]


def _issue(
    sql: Sql, user: User, kind: Kind, life: float | None = None, label: str | None = None
) -> tuple[str, Token]:
    secret, now = f"gw_{secrets.token_urlsafe(32)}", time.time()
    until = None if life is None else now + life
    return secret, users.add_token(sql, user.id, kind.value, _hash(secret), label, now, until)


def _hash(secret: str) -> str:
    # Our secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


def _view(user: User) -> View:
    return {**user._asdict(), "created_at": moment(user.created_at)}


def _token_view(token: Token) -> View:
    return {
        "id": token.id,
        "kind": token.kind,
        "label": token.label,
        "created_at": moment(token.created_at),
        "expires_at": moment(token.expires_at),
    }

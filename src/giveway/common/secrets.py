"""Keeping secrets out of what is stored.

Logs and errors are masked with every secret that the process has met. What decides a result goes by
the secrets of the run alone, since a process executes one run after another.
"""

import base64
import json
import os
import re
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol
from urllib.parse import quote, quote_plus, unquote

import msgspec

from giveway.common.errors import InvalidInput, NotFound

MASK = "***"
_TELLING = 8  # characters from which a part of a secret gives something away
_UNMISTAKABLE = 16  # characters from which no other text equals a secret by chance
_USER_AND_PASSWORD = re.compile(r"://([^:/@]*):([^/@]+)@")
_PASSWORD_OPTION = re.compile(r"[?&](?:ssl)?password=([^&]+)")


class Secrets:
    """Some secrets, and the ways in which they may be written. It never changes."""

    def __init__(self, names: dict[str, str]) -> None:
        self.names = names  # by value
        known = {each: name for value, name in names.items() for each in _spellings_of(value)}
        self.spellings = dict(sorted(known.items(), key=lambda item: -len(item[0])))
        self.pattern = re.compile("|".join(map(re.escape, self.spellings)) or "(?!)")

    def found_in(self, value: object) -> str | None:
        """The name of a secret in this text, or in anything else that msgspec can encode."""
        if not self.spellings:
            return None
        if not isinstance(value, str):
            value = msgspec.msgpack.encode(value).decode(errors="replace")
        return next((name for spelling, name in self.spellings.items() if spelling in value), None)

    def mask(self, text: str) -> str:
        return self.pattern.sub(MASK, text) if self.found_in(text) else text


class Holder(Protocol):
    secrets: Secrets


class _OutsideRuns:
    """Holds what is read while the flows are imported, which every run then begins with."""

    secrets = Secrets({})


outside_runs: Holder = _OutsideRuns()
current_run: Callable[[], Holder | None] = lambda: None  # noqa: E731
listeners: list[Callable[[str, str], None]] = []  # hear of each secret that is new to its holder

_lock = threading.Lock()
_all = _unmistakable = _credentials = outside_runs.secrets


def secret(name: str) -> str:
    """A variable of the worker's environment. From now on it is masked, and never stored."""
    if not isinstance(name, str) or not name:
        raise InvalidInput(f"A secret's name must be that of a variable, not {name!r}.")
    value = os.environ.get(name)
    if value is None or not value.strip():
        raise NotFound(
            f"The secret {name!r} is {'not set' if value is None else 'empty'}. "
            "Set it in the environment of the worker."
        )
    guard(name, value)
    return value


def guard(name: str, value: str, holder: Holder | None = None) -> None:
    """Make it a secret of a run, by default the present one."""
    global _all, _unmistakable
    with _lock:
        holder = holder or current_run() or outside_runs
        if value in holder.secrets.names:
            return
        holder.secrets, _all = _with(holder.secrets, name, value), _with(_all, name, value)
        if len(value) >= _UNMISTAKABLE:
            _unmistakable = _with(_unmistakable, name, value)
        for listener in listeners:
            listener(name, value)


def hide_credentials(database: str) -> None:
    """Mask our token and the database's password. A result may hold them, as they may be words."""
    global _all, _credentials
    with _lock:
        for name, value in _credentials_of(database):
            if value.strip() and value not in _credentials.names:
                _credentials, _all = _with(_credentials, name, value), _with(_all, name, value)


def of_run() -> Secrets:
    """The secrets of the present run, or outside runs those that were read there."""
    return (current_run() or outside_runs).secrets


def name_in_arguments(value: str) -> str | None:
    """The name of the secret that is this value, for a digest.

    A long one counts whichever run has read it, since the flows' code may have kept it.
    """
    return of_run().names.get(value) or _unmistakable.names.get(value)


def found_in_arguments(text: str) -> str | None:
    """As `name_in_arguments`, for a secret anywhere in the text."""
    return of_run().found_in(text) or _unmistakable.found_in(text)


def mask(text: str) -> str:
    return _all.mask(text)


def mask_result(text: str) -> str:
    return _credentials.mask(of_run().mask(text))


def found_in(value: object) -> str | None:
    """The name of anything in the value that `mask` would replace."""
    return _all.found_in(value)


def refuse(value: object, what: str) -> None:
    if _all.names and (name := of_run().found_in(value)) is not None:
        raise InvalidInput(
            f"{what} would put the secret {name!r} into the database. Leave it out, and call "
            f"giveway.secret({name!r}) where it is needed."
        )


class Masker:
    """Masks text that arrives in pieces, by holding back an end that may begin a secret."""

    def __init__(self) -> None:
        self._held = ""
        self._shown = 0  # how much of that `flush` has given out

    @property
    def holds_text(self) -> bool:
        return bool(self._held)

    def feed(self, text: str) -> str:
        if not _all.names:
            return text
        text, shown = self._held + text, self._shown
        pieces, at, end = [], 0, _start_of_unfinished(text, 0)
        for match in _all.pattern.finditer(text) if found_in(text) else ():
            if match.start() >= end:
                break
            if match.end() > shown:
                pieces += [text[max(at, shown) : match.start()], MASK]
            if (at := match.end()) > end:
                end = _start_of_unfinished(text, at)
        self._held, self._shown = text[end:], max(shown - end, 0)
        return "".join([*pieces, text[max(at, shown) : end]])

    def flush(self) -> str:
        """What is held back, although the rest of a secret may yet follow. That is masked still."""
        is_telling = len(self._held) >= _TELLING
        rest = self.finish()
        return MASK if rest and is_telling else rest

    def finish(self) -> str:
        """What is held back, now that the text has ended."""
        rest, self._shown = self._held[self._shown :], len(self._held)
        return mask(rest)


def _start_of_unfinished(text: str, first: int) -> int:
    """Where an end of the text begins that more text could turn into a secret."""
    earliest = len(text)
    for spelling in _all.spellings:
        at = max(len(text) - len(spelling) + 1, first)
        while (at := text.find(spelling[0], at, earliest)) >= 0:
            if spelling.startswith(text[at:]):
                earliest = at
            at += 1
    return earliest


@lru_cache(1024)
def _with(known: Secrets, name: str, value: str) -> Secrets:
    """Cached, since each run of a flow reads the same secrets."""
    return known if value in known.names else Secrets(known.names | {value: name})


def _credentials_of(database: str) -> list[tuple[str, str]]:
    found = [("GIVEWAY_TOKEN", os.environ.get("GIVEWAY_TOKEN", ""))]
    passwords = [(f"PGPASSWORD={word}", word) for word in [os.environ.get("PGPASSWORD")] if word]
    passwords += [(f"{user}:{word}", word) for user, word in _USER_AND_PASSWORD.findall(database)]
    passwords += [(f"password={word}", word) for word in _PASSWORD_OPTION.findall(database)]
    for in_place, word in passwords:
        # One such as "test" or "postgres" is masked only where it stands as a password.
        is_word = len(word) < _TELLING or word in database.replace(in_place, "")
        forms = [in_place] if is_word else [word, unquote(word)]
        found += [("the database's password", form) for form in forms]
    return found


def _spellings_of(value: str) -> set[str]:
    """As it is, and as JSON, `repr`, a URL or base64 would write it."""
    value = value.strip()
    raw = os.fsencode(value)
    whole = {value, repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1]}
    whole |= {json.dumps(value, ensure_ascii=False)[1:-1], raw.decode(errors="replace")}
    whole |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    parts = {line.strip() for line in value.splitlines()}
    for skip in range(3):  # base64 differs with where in a longer text the secret begins
        groups = raw[skip : skip + (len(raw) - skip) // 3 * 3]
        parts |= {base64.b64encode(groups).decode(), base64.urlsafe_b64encode(groups).decode()}
    return whole | {part for part in parts if len(part) >= _TELLING}

"""Keeping secrets out of what is stored.

Logs and errors are masked with every secret that the process has met. What decides a result goes by
the secrets of the run alone, since a process executes one run after another.
"""

import base64
import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

import msgspec

from giveway.common.errors import InvalidInput, NotFound

MASK = "***"
NAMES_VARIABLE = "GIVEWAY_SECRETS"  # It tells a command which variables are its run's secrets.
_MIN_REVEALING = 8  # A part of a secret with this many characters gives something away.
_MIN_UNIQUE = 16  # No other text equals a secret of this length by chance.
_USER_AND_PASSWORD = re.compile(r"://([^:/@]*):([^/@]+)@")
_PASSWORD_OPTION = re.compile(r"[?&](?:ssl)?password=([^&]+)")


class Secrets:
    """An immutable set of secrets, with the ways in which each may be written."""

    def __init__(self, names: dict[str, str]) -> None:
        self.names = names  # It maps each value to its name.
        known = {each: name for value, name in names.items() for each in _spellings_of(value)}
        self.spellings = dict(sorted(known.items(), key=lambda item: -len(item[0])))
        self.pattern = re.compile("|".join(map(re.escape, self.spellings)) or "(?!)")

    def found_in(self, value: object) -> str | None:
        """Return the name of a secret in this text, or in anything that msgspec can encode."""
        if not self.spellings:
            return None
        if not isinstance(value, str):
            value = msgspec.msgpack.encode(value).decode(errors="replace")
        return next((name for spelling, name in self.spellings.items() if spelling in value), None)

    def revealing_bytes(self) -> dict[bytes, str]:
        """Return the spellings that no large file holds by chance, with their secrets' names."""
        long = (item for item in self.spellings.items() if len(item[0]) >= _MIN_REVEALING)
        return {os.fsencode(spelling): name for spelling, name in long}

    def mask(self, text: str) -> str:
        return self.pattern.sub(MASK, text) if self.found_in(text) else text


class Holder:
    """What has secrets of its own, as a run does."""

    secrets = Secrets({})


outside_runs = Holder()  # It holds what is read while the flows are imported.
current_run: Callable[[], Holder | None] = lambda: None  # noqa: E731
listeners: list[Callable[[str, str], None]] = []  # They get each new secret's name and value.

_lock = threading.Lock()
_all = _unique = _credentials = _inherited = outside_runs.secrets


def secret(name: str) -> str:
    """Return a variable of the worker's environment. From now on it is masked and never stored."""
    if not isinstance(name, str) or not name:
        raise InvalidInput(f"A secret's name must be that of a variable, not {name!r}.")
    value = os.environ.get(name)
    if value is None or not value.strip():
        raise NotFound(
            f"The secret {name!r} is {'not set' if value is None else 'empty'}. "
            "Set it in the environment of the worker."
        )
    add(name, value)
    return value


def add(name: str, value: str, holder: Holder | None = None) -> None:
    """Make the value a secret of a run, by default the present one."""
    global _all, _unique
    with _lock:
        holder = holder or current_run() or outside_runs
        if value in holder.secrets.names:
            return
        holder.secrets, _all = _with(holder.secrets, name, value), _with(_all, name, value)
        if len(value) >= _MIN_UNIQUE:
            _unique = _with(_unique, name, value)
        for listener in listeners:
            listener(name, value)


def hide_credentials(database: str) -> None:
    """Mask our token and the stores' passwords. A result may hold them, as they may be words."""
    global _all, _credentials
    with _lock:
        for name, value in _credentials_of(database):
            if value.strip() and value not in _credentials.names:
                _credentials, _all = _with(_credentials, name, value), _with(_all, name, value)


def of_run() -> Secrets:
    """Return the secrets of the present run, or outside runs those that were read there."""
    return (current_run() or outside_runs).secrets


def name_in_arguments(value: str) -> str | None:
    """Return the name of the secret that equals this value, to stand for it in a digest.

    A long one counts whichever run has read it, since the flows' code may have kept it.
    """
    return of_run().names.get(value) or _unique.names.get(value)


def found_in_arguments(text: str) -> str | None:
    """Return the name of a secret anywhere in the text, chosen as by `name_in_arguments`."""
    return of_run().found_in(text) or _unique.found_in(text)


def mask(text: str) -> str:
    return _all.mask(text)


def mask_result(text: str) -> str:
    return _credentials.mask(of_run().mask(text))


def found_in(value: object) -> str | None:
    """Return the name of anything in the value that `mask` would replace."""
    return _all.found_in(value)


def refuse(value: object, what: str) -> None:
    """Raise `InvalidInput` if the value holds a secret of the present run."""
    if _all.names and (name := of_run().found_in(value)) is not None:
        raise InvalidInput(
            f"{what} would put the secret {name!r} into the database. Leave it out, and call "
            f"giveway.secret({name!r}) where it is needed."
        )


def inherit(env: Mapping[str, str]) -> None:
    """Learn the secrets of the shell step that has this environment and started this process."""
    global _inherited
    values = {env.get(name, "").strip(): name for name in env.get(NAMES_VARIABLE, "").split(",")}
    # A short one could be part of any command by chance.
    _inherited = Secrets({it: name for it, name in values.items() if len(it) >= _MIN_REVEALING})


def variables_for_command() -> dict[str, str]:
    """Return what a command of the present run needs for `inherit`."""
    if not (names := of_run().names):
        return {}
    return {NAMES_VARIABLE: ",".join({*names.values(), *_inherited.names.values()})}


def refuse_inherited(command: object) -> None:
    """Raise `InvalidInput` if a command holds a secret of the step that started this process."""
    if (name := _inherited.found_in(command)) is not None:
        raise InvalidInput(
            f"That would put the secret {name!r} into the database, so nothing was changed. "
            "Leave it out."
        )


class Masker:
    """A mask for text that arrives in pieces. It holds back an end that may begin a secret."""

    def __init__(self) -> None:
        self.held = ""
        self._shown = 0  # `flush` has already returned this many of the held characters.

    def feed(self, text: str) -> str:
        if not _all.names:
            return text
        text, shown = self.held + text, self._shown
        pieces, at, end = [], 0, _start_of_unfinished(text, 0)
        for match in _all.pattern.finditer(text) if found_in(text) else ():
            if match.start() >= end:
                break
            if match.end() > shown:
                pieces += [text[max(at, shown) : match.start()], MASK]
            if (at := match.end()) > end:
                end = _start_of_unfinished(text, at)
        self.held, self._shown = text[end:], max(shown - end, 0)
        return "".join([*pieces, text[max(at, shown) : end]])

    def flush(self) -> str:
        """Return the held text, masked if it is long enough to reveal part of a secret."""
        is_revealing = len(self.held) >= _MIN_REVEALING
        rest = self.finish()
        return MASK if rest and is_revealing else rest

    def finish(self) -> str:
        """Return the held text, now that no more will come."""
        rest, self._shown = self.held[self._shown :], len(self.held)
        return mask(rest)


def _start_of_unfinished(text: str, first: int) -> int:
    """Return the index from which more text could turn the end of this into a secret."""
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
    """Return the set with one more secret. It is cached, since runs read the same secrets."""
    return known if value in known.names else Secrets(known.names | {value: name})


def _credentials_of(database: str) -> list[tuple[str, str]]:
    found = [("GIVEWAY_TOKEN", os.environ.get("GIVEWAY_TOKEN", ""))]
    passwords = [(f"PGPASSWORD={word}", word) for word in [os.environ.get("PGPASSWORD")] if word]
    passwords += [(f"{user}:{word}", word) for user, word in _USER_AND_PASSWORD.findall(database)]
    passwords += [(f"password={word}", word) for word in _PASSWORD_OPTION.findall(database)]
    for in_place, word in passwords:
        # One such as "test" or "postgres" is masked only where it stands as a password.
        is_word = len(word) < _MIN_REVEALING or word in database.replace(in_place, "")
        forms = [in_place] if is_word else [word, unquote(word)]
        found += [("the database's password", form) for form in forms]
    return found + [("the file store's credentials", part) for part in _credentials_of_store()]


def _credentials_of_store() -> list[str]:
    """Return the parts of the file store's URL that may let someone in."""
    found = []
    for url in os.environ.get("GIVEWAY_ARTIFACT_STORE", "").split("::"):
        # The key of an object store may hold a slash, so the URL is not parsed by the standard.
        user, _, rest = url.partition("://")[2].rpartition("@")
        options = [option.partition("=")[2] for option in rest.partition("?")[2].split("&")]
        words = [word for word in (user.partition(":")[2], *options) if len(word) >= _MIN_REVEALING]
        found += [*words, *map(unquote, words), *([user] if ":" in user else [])]
    return found


def _spellings_of(value: str) -> set[str]:
    """Return the value as it is, and as JSON, `repr`, a URL or base64 would write it."""
    value = value.strip()
    raw = os.fsencode(value)
    whole = {value, repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1]}
    whole |= {json.dumps(value, ensure_ascii=False)[1:-1], raw.decode(errors="replace")}
    whole |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    parts = {line.strip() for line in value.splitlines()}
    for skip in range(3):  # Base64 depends on the secret's offset in a longer text.
        groups = raw[skip : skip + (len(raw) - skip) // 3 * 3]
        parts |= {base64.b64encode(groups).decode(), base64.urlsafe_b64encode(groups).decode()}
    return whole | {part for part in parts if len(part) >= _MIN_REVEALING}


inherit(os.environ)

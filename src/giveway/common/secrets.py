"""The secrets that this process has handed out, and keeping them out of what is stored."""

import base64
import json
import os
import re
import threading
from collections.abc import Callable
from urllib.parse import quote, quote_plus

import msgspec

from giveway.common.errors import InvalidInput, NotFound

MASK = "***"
_TELLING = 8  # characters from which a part of a secret gives something away

_lock = threading.Lock()
_names: dict[str, str] = {}  # by value
_spellings: dict[str, str] = {}  # each one's name, the longest first; replaced, never changed
_pattern = re.compile("(?!)")  # any of the spellings
listeners: list[Callable[[str, str], None]] = []  # hear of each new name and value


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


def guard(name: str, value: str) -> None:
    global _pattern, _spellings
    with _lock:
        if value not in _names:
            known = dict.fromkeys(_spellings_of(value), name) | _spellings
            known = dict(sorted(known.items(), key=lambda item: -len(item[0])))
            _pattern, _spellings = re.compile("|".join(map(re.escape, known))), known
            _names[value] = name
            for listener in listeners:
                listener(name, value)


def guarded() -> dict[str, str]:
    """Each value's name."""
    return _names.copy()


def name_of(value: str) -> str | None:
    return _names.get(value)


def mask(text: str) -> str:
    return _pattern.sub(MASK, text) if found_in(text) else text


def found_in(value: object) -> str | None:
    """The name of a secret in this text, or in anything else that msgspec can encode."""
    if not _spellings:
        return None
    if not isinstance(value, str):
        value = msgspec.msgpack.encode(value).decode(errors="replace")
    return next((name for spelling, name in _spellings.items() if spelling in value), None)


def refuse(value: object, what: str) -> None:
    if (name := found_in(value)) is not None:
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
        if not _spellings:
            return text
        text, shown = self._held + text, self._shown
        pieces, at, end = [], 0, _start_of_unfinished(text, 0)
        for match in _pattern.finditer(text) if found_in(text) else ():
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
    for spelling in _spellings:
        at = max(len(text) - len(spelling) + 1, first)
        while (at := text.find(spelling[0], at, earliest)) >= 0:
            if spelling.startswith(text[at:]):
                earliest = at
            at += 1
    return earliest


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

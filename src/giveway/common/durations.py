"""Lengths of time and rates, as people write them."""

import re

from giveway.common.errors import InvalidInput

MAX_SECONDS = 100 * 365 * 86_400

_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"
_PART = re.compile(rf"\s*({_NUMBER})\s*([a-z]+)")
_MAX_LENGTH = 100


def parse(text: str) -> float:
    """Seconds, from `45`, `1.5s`, `10m` or `1h 30m`."""
    seconds = _seconds(text)
    if seconds is None:
        raise InvalidInput(
            f"Expected a duration of up to 100 years, such as 45s, 10m or 1h30m, not {text[:40]!r}."
        )
    return seconds


def interval(rate: str) -> float:
    """Seconds between two calls, from `10/s`, `100/min` or `5/10s`."""
    count, _, period = (part.strip() for part in str(rate).partition("/"))
    seconds = _UNITS.get(period.lower()) or (period[-1:].isalpha() and _seconds(period))
    if not (seconds and re.fullmatch(_NUMBER, count) and 0 < seconds < float(count) * MAX_SECONDS):
        raise InvalidInput(
            f"Expected a rate above zero, such as 10/s, 100/min or 5/10s, not {str(rate)[:40]!r}."
        )
    return seconds / float(count)


def _seconds(text: str) -> float | None:
    rest = text.strip().lower()
    if not 0 < len(rest) <= _MAX_LENGTH:
        return None
    if re.fullmatch(_NUMBER, rest):
        rest += "s"
    total = 0.0
    while rest:
        part = _PART.match(rest)
        if part is None or part[2] not in _UNITS:
            return None
        total += float(part[1]) * _UNITS[part[2]]
        rest = rest[part.end() :]
    return total if total <= MAX_SECONDS else None

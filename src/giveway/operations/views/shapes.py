"""What all views share: pages, times and stored JSON."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from giveway.common.errors import InvalidInput
from giveway.common.stored import plain_json

T = TypeVar("T")
View = dict[str, Any]

PAGE = 50
MAX_PAGE = 1000
MAX_ID = 2**62


def checked_id(option: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value < MAX_ID:
        raise InvalidInput(f"{option} must be a whole number from 1 up, not {value!r:.80}.")
    return value


def page(found: list[T], limit: int, cursor: Callable[[T], object]) -> tuple[list[T], str | None]:
    """`found` was asked for with one more than the limit, to learn whether a next page exists."""
    return found[:limit], str(cursor(found[limit - 1])) if len(found) > limit else None


def numbered_page(found: list[T], cursor: str | None, limit: int) -> tuple[list[T], str | None]:
    """Of a list that is at hand in full."""
    start = position(cursor)
    return page(found[start : start + limit + 1], limit, lambda _: start + limit)


def position(cursor: str | None, first: int = 0) -> int:
    """A cursor of one number. With none, a listing begins at `first`."""
    return first if cursor is None else place(cursor, 1)[0]


def place(cursor: str, parts: int) -> list[int]:
    pieces = cursor.split(".")
    if len(pieces) != parts or not all(p.isascii() and p.isdigit() and len(p) < 19 for p in pieces):
        raise InvalidInput(f"cursor must be the `next` of an earlier page, not {cursor[:40]!r}.")
    return [int(piece) for piece in pieces]


def moment(at: float | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def stored_value(stored: str | None) -> Any:
    """NaN and the infinities are stored, but are not JSON: a view gives them as text."""
    return None if stored is None else json.loads(plain_json(stored), parse_constant=str)


class Excerpt(NamedTuple):
    """A stored value, or the beginning of its JSON if it is not `whole`."""

    value: Any
    whole: bool


def excerpt(stored: str | None, width: int) -> Excerpt:
    stored = stored and plain_json(stored)
    if stored is not None and len(stored) > width:
        return Excerpt(stored[:width], False)
    return Excerpt(stored_value(stored), True)


def midnight() -> float:
    """When today began, by the server's clock."""
    return datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()

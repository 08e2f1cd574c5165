"""The store's statements and values in the form that PostgreSQL takes fastest."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

Statement = tuple[str, Sequence[Any]]

_ROWS_AT_ONCE = 16  # each count up to this is a prepared statement of its own
_INSERT = re.compile(r"INSERT [^?]* VALUES (\([?, ]*\))")
_UPDATE = re.compile(r"UPDATE (\w+) SET \(([\w, ]+)\) = \([?, ]*\) WHERE id = \?")
_DELETE = re.compile(r"(DELETE FROM \w+ WHERE \w+) = \?")


def for_rows(statement: str, rows: Iterable[Sequence[Any]]) -> Iterator[Statement]:
    """As few as will do. Starting a statement costs the server more than a row does."""
    rest = iter(rows)
    while some := list(itertools.islice(rest, _ROWS_AT_ONCE)):
        if len(some) > 1 and (joined := _joined(statement, len(some))):
            yield joined, [*itertools.chain.from_iterable(some)]
        else:
            yield from ((statement, row) for row in some)


@lru_cache(maxsize=1024)
def _joined(statement: str, count: int) -> str | None:
    """One that takes the values of `count` rows."""
    if insert := _INSERT.fullmatch(statement):
        return statement + f", {insert[1]}" * (count - 1)
    if delete := _DELETE.fullmatch(statement):
        return f"{delete[1]} IN ({', '.join('?' * count)})"
    if not (update := _UPDATE.fullmatch(statement)):
        return None
    table, columns = update[1], [*update[2].split(", "), "id"]
    # The first row matches nothing, and gives the others their types.
    types = ", ".join(f"(NULL::{table}).{column}" for column in columns)
    values = f", ({', '.join('?' * len(columns))})" * count
    # With the ids named again, no plan that was made for a small table reads a large one whole.
    ids = ", ".join(f"${len(columns) * (row + 1)}" for row in range(count))
    return f"""UPDATE {table} SET ({update[2]}) = ({", ".join(f"v.{it}" for it in columns[:-1])})
        FROM (VALUES ({types}){values}) AS v ({", ".join(columns)})
        WHERE {table}.id = v.id AND {table}.id IN ({ids})"""


@lru_cache(maxsize=1024)
def numbered(statement: str) -> bytes:
    first, *rest = statement.split("?")
    return (first + "".join(f"${n}{part}" for n, part in enumerate(rest, 1))).encode()


def as_text(values: Sequence[Any]) -> list[bytes | None]:
    return [None if value is None else _WRITERS.get(type(value), _text)(value) for value in values]


def _text(value: object) -> bytes:
    # Stored text never holds NUL, so one in a search must match nothing, and not cut it short.
    return f"{value}".replace("\0", "\N{REPLACEMENT CHARACTER}").encode()


_WRITERS: dict[type, Callable[[Any], bytes]] = {
    int: b"%d".__mod__,
    float: b"%r".__mod__,
    bytes: lambda value: b"\\x" + value.hex().encode(),
}

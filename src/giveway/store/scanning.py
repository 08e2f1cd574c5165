"""Matching runs by their parameters and their text, which no index has.

This is decided here and not in SQL, since JSON can spell one text in many ways, and the databases
disagree on letter case.
"""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from giveway.common.files.references import PREFIX
from giveway.common.stored import plain_json
from giveway.store import labels
from giveway.store.database import Sql, rows_for, scalar
from giveway.store.run_rows import PARAMS

_AT_ONCE = 500  # runs; large parameters are not among their columns, and are read one at a time.
_ABSENT = object()


def fitting(
    sql: Sql, run_ids: Iterable[int], params: Sequence[tuple[str, str]], text: str | None
) -> Iterator[int]:
    """Yield the runs that have all these parameters, and the text somewhere."""
    wanted = [(name, value, _as_json(value)) for name, value in params]
    needle, rest = folded(text or ""), iter(run_ids)
    texts = "run_key, error" if needle else "NULL, NULL"
    statement = f"SELECT id, params, {texts} FROM giveway_runs WHERE id IN ({{ids}})"
    while some := list(islice(rest, _AT_ONCE)):
        rows = {row[0]: row for row in rows_for(sql, statement, some)}
        labelled = labels.of_runs(sql, some) if needle else {}
        for run_id in some:
            _, stored, key, error = rows[run_id]
            values = json.loads(plain_json(stored or _large_params(sql, run_id)))
            if not all(_equals(_at(values, name), *value) for name, *value in wanted):
                continue
            pairs = [f"{name}={value}" for name, value in labelled.get(run_id, {}).items()]
            if not needle or mentions([values, pairs, key or "", error or ""], needle):
                yield run_id


def _large_params(sql: Sql, run_id: int) -> str:
    return str(scalar(sql, f"SELECT {PARAMS} FROM giveway_runs WHERE id = ?", (run_id,)))


def _as_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _ABSENT


def _at(value: Any, path: str) -> object:
    """Return the parameter that a name such as `order.lines.0.sku` leads to."""
    for part in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict) or part not in value:
            return _ABSENT
        value = value[part]
    return value


def _equals(found: object, text: object, decoded: object) -> bool:
    if isinstance(found, str):
        return found == text
    # To Python, True equals 1.
    is_alike = isinstance(found, bool) == isinstance(decoded, bool)
    return found is not _ABSENT and is_alike and found == decoded


def mentions(pending: list[Any], needle: str) -> bool:
    """Return whether the folded text is in any name or value, at any depth. It empties the list."""
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str) and value.startswith(PREFIX):
            # Any short number is part of some file's SHA-256, so only a whole one counts.
            if needle in (value, value.removeprefix(PREFIX)):
                return True
        elif needle in folded("null" if value is None else str(value)):
            return True
    return False


def folded(text: str) -> str:
    """Return the text in one letter case, and with one spelling of each accent."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())

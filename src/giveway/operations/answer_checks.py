"""Checking an answer against its question's JSON Schema, and reading one that was typed."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any
from uuid import UUID

from giveway.common.forms import json_or_text
from giveway.common.wording import brief

if TYPE_CHECKING:
    from jsonschema import FormatChecker, ValidationError

Schema = Mapping[str, Any]

# The flow reads these as pydantic does, which differs from the letter of JSON Schema.
FORMATS = {
    "date": (date, "2030-01-31"),
    "date-time": (datetime, "2030-01-31T09:00:00Z"),
    "time": (time, "09:30"),
    "duration": (timedelta, "PT1H30M"),
    "uuid": (UUID, "123e4567-e89b-12d3-a456-426614174000"),
}


def resolved(schema: Schema, top: Schema) -> Schema:
    return top["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def options(schema: Schema, top: Schema) -> list[Schema]:
    """Return the members of a union, and for any other schema itself."""
    schema = resolved(schema, top)
    members = schema.get("anyOf")
    return [it for member in members for it in options(member, top)] if members else [schema]


def is_decimal(members: list[Schema]) -> bool:
    """Return whether this is pydantic's union for a `Decimal`: a number, or its digits as text."""
    return [it.get("type") for it in members] == ["number", "string"]


def from_text(schema: Schema, top: Schema, text: str) -> object:
    """Return the first reading of a text that fits. Text stays text wherever it may."""
    whole = {**schema, "$defs": top.get("$defs", {})}
    readings = list(_readings(text))
    if fitting := [value for value in readings if misfit(whole, value) is None]:
        return fitting[0]
    # The reading of the right type gives the more useful error.
    return text if any(it.get("type") == "string" for it in options(schema, top)) else readings[-1]


def misfit(schema: Schema, value: object) -> str | None:
    """Return why a value does not fit, as `field: cause`, or None if it does."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    validator = Draft202012Validator(schema, format_checker=_formats())
    if (problem := best_match(validator.iter_errors(value))) is None:
        return None
    return "".join(f"{part}: " for part in problem.absolute_path) + _cause(problem, schema)


def _readings(text: str) -> Iterator[object]:
    yield text
    yield json_or_text(text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            yield int(text) if text.strip().lstrip("+-").isdigit() else number


def _cause(problem: "ValidationError", top: Schema) -> str:
    given = brief(problem.instance)
    union: Any = problem if problem.validator == "anyOf" else problem.parent
    members = [it for it in options(union.schema, top) if it.get("type") != "null"] if union else []
    if is_decimal(members) and isinstance(problem.instance, str):
        return f"{given} is not a decimal number that it takes, such as 19.90"
    if problem.validator == "format":
        form = str(problem.validator_value)
        return f"{given} is no {form}. Write one such as {FORMATS[form][1]}"
    if problem.validator == "anyOf":
        kinds = " or ".join(dict.fromkeys(str(it.get("type", "a choice")) for it in members))
        return f"{given} does not fit its type, {kinds}"
    return problem.message[:200]


@cache
def _formats() -> "FormatChecker":
    from jsonschema import FormatChecker
    from pydantic import TypeAdapter

    def check_of(hint: type) -> Callable[[object], bool]:
        return lambda value: not isinstance(value, str) or read(hint)(value) is not None

    read = cache(lambda hint: TypeAdapter(hint).validate_python)
    checker = FormatChecker(())
    for name, (hint, _) in FORMATS.items():
        checker.checks(name, ValueError)(check_of(hint))
    return checker

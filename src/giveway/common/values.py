"""Users' values as stored JSON, by way of their type hints. Nothing is ever pickled."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import msgspec

from giveway.common import secrets
from giveway.common.errors import InvalidInput

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

MAX_VALUE = 64 * 2**20  # bytes of JSON in one set of parameters, or one result
_NAMED_PROBLEMS = 10
_LISTED_PROBLEMS = 10_000  # pydantic lists all or none, at about a kilobyte each
_STARS = "*" * 10
_USUAL_SLIPS = {
    "coroutine": "It lacks an `await`.",
    "giveway.api.run.Run": "Use `run.result()` or `run.id`.",
    "giveway.api.tasks.Task": "Use `task.id`.",
}


class Codec:
    """Stores and restores values of one type. `what` names them in errors."""

    def __init__(self, hint: Any, what: str) -> None:
        self.hint = hint
        self.what = what

    @cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        # Imported late: it is most of the start-up time of a command that only looks.
        from pydantic import ConfigDict, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

        config = ConfigDict(
            ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
        )
        try:
            # Wrapped, because pydantic takes no config for a bare dataclass or TypedDict.
            adapter = TypeAdapter(tuple[self.hint], config=config)  # type: ignore[name-defined]
            adapter.rebuild()  # raises now if a field's type is not defined, and not on first use
            return adapter
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            cause = error.message.partition(". ")[0]
            raise InvalidInput(f"{self.what} cannot be stored as JSON: {cause}.") from None

    def dump(self, value: object) -> str:
        """Check the value against the hint, converting where that is safe, and answer its JSON."""
        return self.round_trip(value)[0]

    def round_trip(self, value: object) -> tuple[str, Any]:
        """The JSON, and what it reads back as. What would not read back is refused now."""
        adapter = self.adapter
        try:
            checked = adapter.validator.validate_python((value,))
        except ValueError as error:
            raise self._misfit(error) from None
        stored = self._to_json(checked)
        loaded = self.load(stored)
        # A model writes by its own rules: a secret as stars, and NaN or an infinity as null.
        if ("null" in stored or _STARS in stored) and loaded != checked[0]:
            self._refuse_blanked(checked, (loaded,))
        return stored, loaded

    def load(self, stored: str) -> Any:
        adapter = self.adapter
        try:
            return adapter.validator.validate_json(f"[{stored}]")[0]
        except ValueError as error:
            raise self._misfit(error) from None

    def check_json(self, text: str) -> str:
        """As `dump`, for a value that arrives as JSON."""
        return self._to_json((self.load(text),))

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the values."""
        wrapped = self.adapter.json_schema()
        definitions = {"$defs": wrapped["$defs"]} if "$defs" in wrapped else {}
        return {**wrapped["prefixItems"][0], **definitions}

    def _to_json(self, wrapped: object) -> str:
        try:
            stored = self.adapter.serializer.to_json(
                wrapped, by_alias=True, round_trip=True, warnings=False
            )
        except (ValueError, RuntimeError, TypeError) as error:
            advice = next(
                (
                    advice
                    for kind, advice in _USUAL_SLIPS.items()
                    if f"<class '{kind}'>" in str(error)
                ),
                "Use JSON values, dataclasses, pydantic models, dates, decimals or bytes.",
            )
            raise InvalidInput(f"{self.what} cannot be stored: {error}. {advice}") from None
        if len(stored) > MAX_VALUE:
            raise InvalidInput(
                f"{self.what} would take {len(stored) // 2**20} MiB, and the limit is "
                f"{MAX_VALUE // 2**20} MiB. Write it to a file, and pass its name."
            )
        text = stored[1:-1].decode()
        secrets.refuse(text, self.what)
        return text

    def _refuse_blanked(self, given: object, loaded: object) -> None:
        plain = self.adapter.serializer.to_python
        pairs = [(plain(given, warnings=False), plain(loaded, warnings=False))]
        for before, after in pairs:
            if isinstance(before, dict) and isinstance(after, dict):
                pairs += zip(before.values(), after.values(), strict=False)
            elif isinstance(before, list | tuple) and isinstance(after, list | tuple):
                pairs += zip(before, after, strict=False)
            elif hasattr(before, "get_secret_value") and before != after:
                raise InvalidInput(
                    f"{self.what} cannot be stored: it holds a secret, which would read back as "
                    "stars. Read the secret in the step that needs it."
                )
            elif isinstance(before, float) and not math.isfinite(before) and after is None:
                raise InvalidInput(
                    f"{self.what} cannot be stored: {before} would read back as None. Give its "
                    "model `ser_json_inf_nan='constants'`."
                )

    def _misfit(self, error: "ValidationError | ValueError") -> InvalidInput:
        from pydantic import ValidationError

        if not isinstance(error, ValidationError):
            return InvalidInput(f"{self.what}: {error}")
        if (count := error.error_count()) > _LISTED_PROBLEMS:
            return InvalidInput(f"{self.what}: {count} values do not fit their types.")
        problems = []
        for problem in error.errors(include_url=False)[:_NAMED_PROBLEMS]:
            where = ".".join(str(part) for part in problem["loc"][1:])
            given = "" if problem["type"] == "missing" else f", not {_brief(problem['input'])}"
            problems.append(f"{where + ': ' if where else ''}{problem['msg']}{given}")
        return InvalidInput(f"{self.what}: {'; '.join(problems)}.")


def _brief(value: object) -> str:
    import reprlib

    # Shortened, a secret would no longer be known for one.
    return secrets.MASK if secrets.found_in(repr(value)) else reprlib.repr(value)


def digest(value: object) -> str:
    """A fingerprint of arguments that is the same in every process.

    Objects with no JSON form, such as a client or a connection, count by their class alone.
    """
    return _digest(value, {})


def _digest(value: object, seen: dict[int, str]) -> str:
    try:
        encoded = _sorted_json(value)
    except (TypeError, ValueError, RecursionError):
        if id(value) in seen:
            return seen[id(value)]
        seen[id(value)] = "itself"  # what a part of it counts as that leads back to the whole
        try:
            encoded = _sorted_json(_with_text_keys(value, seen))
        except RecursionError:
            encoded = b""
        seen[id(value)] = _hash(encoded)
        return seen[id(value)]
    return _hash(encoded)


def _hash(encoded: bytes) -> str:
    return hashlib.blake2b(encoded, digest_size=8).hexdigest()


def _stand_in(value: object) -> object:
    if (fingerprint := getattr(type(value), "_fingerprint", None)) is not None:
        return fingerprint(value)
    if hasattr(type(value), "__pydantic_fields__"):
        return value.__dict__
    if isinstance(value, str | PurePath):
        return str(value)
    return type(value).__qualname__


_sorted_json = msgspec.json.Encoder(order="deterministic", enc_hook=_stand_in).encode


def _with_text_keys(value: object, seen: dict[int, str]) -> object:
    """What cannot be sorted or encoded as it is: keys that are not text, mixed sets, surrogates."""
    if isinstance(value, Mapping):
        return {digest(key): _digest(item, seen) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, list | tuple):
        return [_digest(item, seen) for item in value]
    if hasattr(type(value), "__pydantic_fields__") or dataclasses.is_dataclass(type(value)):
        return _with_text_keys(getattr(value, "__dict__", None), seen)
    return ascii(value) if isinstance(value, str) else type(value).__qualname__

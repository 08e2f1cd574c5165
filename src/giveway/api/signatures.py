"""What a function's type hints say about its parameters and its result."""

import inspect
import json
import sys
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NotRequired

from giveway.common.errors import InvalidInput, unknown
from giveway.common.stored import plain_json
from giveway.common.values import Codec
from giveway.common.values.digests import Restored

_KEYWORDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """As `inspect.signature`, without needing the hints to be defined yet."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def hint_of(function: Callable[..., Any], name: str) -> Any:
    """Resolved one at a time, so that a step may take a type that exists only for the checker."""
    hints = _annotations(function)
    if name not in hints:
        return Any
    holder = type("Hint", (), {"__annotations__": {name: hints[name]}})
    inner = inspect.unwrap(function)
    namespace = getattr(inner, "__globals__", {})
    visible = namespace | {variable.__name__: variable for variable in _type_variables(inner)}
    try:
        return typing.get_type_hints(holder, namespace, visible, include_extras=True)[name]
    except (NameError, AttributeError, TypeError) as error:
        written = getattr(hints[name], "__forward_arg__", hints[name])
        raise InvalidInput(
            f"The type hint {written!r} of {function.__name__} cannot be resolved: {error}. "
            "Values are stored through their hints, so define or import it at module level."
        ) from None


def _annotations(function: Callable[..., Any]) -> Mapping[str, Any]:
    try:
        return getattr(function, "__annotations__", {})
    except NameError:
        # From Python 3.14 hints are evaluated on first use, all together.
        if sys.version_info >= (3, 14):
            from annotationlib import Format, get_annotations

            return get_annotations(function, format=Format.FORWARDREF)
        raise


def _type_variables(function: Any) -> list[Any]:
    """Those of `def first[T]`, after those of a generic class that the function is a method of."""
    owner = getattr(function, "__qualname__", "").partition(".")[0]
    holders = (getattr(function, "__globals__", {}).get(owner), function)
    return [variable for holder in holders for variable in getattr(holder, "__type_params__", ())]


class Parameters:
    """A flow's parameters. They are stored by name, as given; defaults apply when it executes."""

    def __init__(self, flow: str, signature: inspect.Signature, hint: Callable[[str], Any]) -> None:
        self.flow = flow
        self.declared = signature.parameters
        self._signature = signature
        self.hint = hint
        self._positional = [p.name for p in self.declared.values() if p.kind is _KEYWORDS[0]]
        for parameter in self.declared.values():
            if parameter.kind not in _KEYWORDS:
                raise InvalidInput(
                    f"Flow {flow!r} has the {parameter.kind.description} parameter "
                    f"{parameter.name!r}. A flow's parameters are stored by name: take a list or "
                    "a dict instead."
                )

    @cached_property
    def codec(self) -> Codec:
        from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

        fields = {
            name: self.hint(name) if parameter.default is parameter.empty else self._optional(name)
            for name, parameter in self.declared.items()
        }
        hint = TypedDict("Parameters", fields)  # type: ignore[misc]
        return Codec(hint, f"The parameters of flow {self.flow!r}")

    def from_call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        values = {**dict(zip(self._positional, args, strict=False)), **kwargs}
        if len(values) != len(args) + len(kwargs):
            try:
                self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise InvalidInput(f"The parameters of flow {self.flow!r}: {error}.") from None
        self._refuse_unknown(kwargs)
        return self.codec.dump(values)

    def from_json(self, values: Mapping[str, Any]) -> str:
        """From decoded JSON, where dates are text and bytes are base64."""
        self._refuse_unknown(values)
        return self.codec.check_json(json.dumps(values))

    def from_text(self, texts: Mapping[str, str]) -> str:
        """From a command line or a form. Text stays text wherever the type allows it."""
        self._refuse_unknown(texts)
        return self.from_json({name: self._read(name, text) for name, text in texts.items()})

    def load(self, stored: str) -> dict[str, Any]:
        values: dict[str, Any] = self.codec.load(stored)
        # The codec drops names that it does not know, and the run would do something else.
        if stored.count(":") > len(values):
            self._refuse_unknown(json.loads(plain_json(stored)))
        return values

    def arguments(self, starts: list[str]) -> object:
        """What a replay compares these starts by.

        Not their text: the order of a set or a dict may differ in another process.
        """
        values = [self.load(stored) for stored in starts]
        plain = [plain_json(stored) for stored in starts]
        if plain == starts:
            return values
        try:
            return Restored(values, [self.load(text) for text in plain])
        except InvalidInput:
            return values  # Older formats could not store these at all.

    def _optional(self, name: str) -> Any:
        hint = self.hint(name)
        if self.declared[name].default is None and hint is not Any:
            hint = typing.Optional[hint]  # noqa: UP045 - a hint need not support `|`
        return NotRequired[hint]

    def _refuse_unknown(self, names: Mapping[str, Any]) -> None:
        for name in names:
            if name not in self.declared:
                error = unknown(f"parameter of flow {self.flow!r}", str(name), self.declared)
                raise InvalidInput(f"{error}{'' if self.declared else ' It takes none.'}")

    def _read(self, name: str, text: str) -> Any:
        hint = self.hint(name)
        if hint is Any and isinstance(self.declared[name].default, str):
            return text
        if hint is not Any:
            try:
                Codec(hint, name).load(json.dumps(text))
            except InvalidInput:
                pass
            else:
                return text
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text

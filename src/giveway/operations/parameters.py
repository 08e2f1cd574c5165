"""Checking a flow's parameters, and turning them into the text that is stored."""

import inspect
import json
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NotRequired

from giveway.common.errors import InvalidInput, unknown
from giveway.common.forms import Form, json_or_text
from giveway.common.stored import plain_json
from giveway.common.values import Codec
from giveway.common.values.digests import Restored

_KEYWORDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_UNTYPED = Codec(dict[str, Any], "The parameters")


class AnyNameParameter(inspect.Parameter):
    """A parameter whose name may be a keyword of Python, such as a YAML flow's `from`."""

    def __init__(self, name: str, default: Any = inspect.Parameter.empty) -> None:
        super().__init__("_", self.POSITIONAL_OR_KEYWORD, default=default)
        self._name = name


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
        from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

        fields = {
            name: self.hint(name) if parameter.default is parameter.empty else self._optional(name)
            for name, parameter in self.declared.items()
        }
        hint = TypedDict("Parameters", fields)  # type: ignore[misc]
        return Codec(hint, f"The parameters of flow {self.flow!r}")

    def store(self, values: Mapping[str, Any], form: Form) -> str:
        """Check the values, and return them as they are stored."""
        if form is Form.PYTHON:
            return self.from_call((), values)
        self._refuse_unknown(values)
        if form is Form.TEXT:
            values = {name: self.parse(name, text) for name, text in values.items()}
        return self.codec.check_json(json.dumps(values))

    def from_call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        values = {**dict(zip(self._positional, args, strict=False)), **kwargs}
        if len(values) != len(args) + len(kwargs):
            try:
                self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise InvalidInput(f"The parameters of flow {self.flow!r}: {error}.") from None
        self._refuse_unknown(kwargs)
        return self.codec.dump(values)

    def load(self, stored: str) -> dict[str, Any]:
        values: dict[str, Any] = self.codec.load(stored)
        # The codec drops names that it does not know, and the run would do something else.
        if stored.count(":") > len(values):
            self._refuse_unknown(json.loads(plain_json(stored)))
        return values

    def arguments(self, starts: list[str]) -> object:
        """Return the values by which a replay recognises these starts.

        Their stored text would not do: a set or a dict may be ordered otherwise in another process.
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

    def parse(self, name: str, text: str) -> Any:
        """Return the text itself if the parameter's type allows it, and else read it as JSON."""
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
        return json_or_text(text)


def store_unchecked(values: Mapping[str, Any], form: Form) -> str:
    """Return the stored parameters of a flow whose code is elsewhere. Its worker checks them."""
    if not values:
        return "{}"
    if form is Form.TEXT:
        values = {name: json_or_text(text) for name, text in values.items()}
    return _UNTYPED.dump(values) if form is Form.PYTHON else _UNTYPED.check_json(json.dumps(values))

"""The parameters of a YAML flow. They are checked without pydantic, so that a start is quick."""

import inspect
import json
import reprlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired

import msgspec
from msgspec import UNSET

from giveway.common import secrets
from giveway.common.errors import InvalidInput, unknown
from giveway.common.stored import plain_json
from giveway.common.values import MAX_VALUE, Codec
from giveway.operations.parameters import AnyNameParameter, Parameters
from giveway.yaml_flows import scalars
from giveway.yaml_flows.definition import Parameter, ValueType, YamlValue

if TYPE_CHECKING:
    from pydantic import TypeAdapter

HINTS: dict[ValueType, Any] = {
    ValueType.STRING: str,
    ValueType.INTEGER: int,
    ValueType.NUMBER: float,
    ValueType.BOOLEAN: bool,
    ValueType.ARRAY: list,
    ValueType.OBJECT: dict,
    ValueType.ANY: Any,
}
_EXPECTED = {
    ValueType.STRING: "text",
    ValueType.INTEGER: "a whole number with no leading zero",
    ValueType.NUMBER: "a number",
    ValueType.BOOLEAN: "true or false",
    ValueType.ARRAY: "a list",
    ValueType.OBJECT: "a mapping",
}


def checked(name: str, parameter: Parameter, value: Any) -> Any:
    kind = parameter.type
    if value is None and parameter.default is None:
        return None
    if isinstance(value, str) and kind is not ValueType.ANY:
        value = scalars.convert(value, kind)
    fits = (int, float) if kind is ValueType.NUMBER else (HINTS[kind],)
    if kind is not ValueType.ANY and type(value) not in fits:
        raise InvalidInput(f"{name} must be {_EXPECTED[kind]}, not {reprlib.repr(value)}.")
    if parameter.choices is not None and value not in parameter.choices:
        choices = ", ".join(map(scalars.as_text, parameter.choices))
        raise InvalidInput(f"{name} must be one of {choices}, not {reprlib.repr(value)}.")
    return value


def from_written(name: str, parameter: Parameter, given: YamlValue) -> Any:
    is_text = parameter.type is ValueType.STRING and given.value is not None
    return checked(name, parameter, given.as_typed if is_text else given.value)


def hint_for(parameter: Parameter) -> Any:
    choices = parameter.choices
    return HINTS[parameter.type] if choices is None else Literal[tuple(choices)]


class ParamsCodec(Codec):
    def __init__(self, flow: str, declared: Mapping[str, Parameter]) -> None:
        super().__init__(Any, f"The parameters of flow {flow!r}")
        self._declared = declared

    @cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        """Build pydantic's adapter, which is used only for the JSON Schema."""
        from pydantic import Field
        from typing_extensions import TypedDict

        fields: dict[str, Any] = {}
        for name, parameter in self._declared.items():
            hint = hint_for(parameter) | None if parameter.default is None else hint_for(parameter)
            hint = Annotated[hint, Field(description=parameter.description)]
            fields[name] = hint if parameter.default is UNSET else NotRequired[hint]
        return Codec(TypedDict("Parameters", fields), self.what).adapter  # type: ignore[operator]

    def round_trip(self, value: object) -> tuple[str, Any]:
        try:
            text = msgspec.json.encode(value, enc_hook=_path_as_text).decode()
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput(f"{self.what} cannot be stored: {error}.") from None
        stored = self.check_json(text)
        return stored, json.loads(stored)

    def check_json(self, text: str) -> str:
        if len(text) > MAX_VALUE:
            raise InvalidInput(f"{self.what} may take at most {MAX_VALUE // 2**20} MiB.")
        stored = msgspec.json.encode(self.load(text)).decode()
        secrets.refuse(stored, self.what)
        return stored

    def load(self, stored: str) -> dict[str, Any]:
        try:
            given = msgspec.json.decode(plain_json(stored), type=dict[str, Any])
            for name in given.keys() - self._declared.keys():
                raise InvalidInput(str(unknown("parameter", name, self._declared)))
            for name, parameter in self._declared.items():
                if name in given:
                    given[name] = checked(name, parameter, given[name])
                elif parameter.default is UNSET:
                    raise InvalidInput(f"{name} is required.")
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{self.what}: {error}") from None
        return given


class DeclaredParameters(Parameters):
    def __init__(self, flow: str, declared: Mapping[str, Parameter]) -> None:
        super().__init__(flow, signature(declared), lambda name: hint_for(declared[name]))
        self.definitions = declared

    @cached_property
    def codec(self) -> Codec:
        return ParamsCodec(self.flow, self.definitions)

    def with_defaults(self, stored: str) -> dict[str, Any]:
        return {name: p.default for name, p in self.definitions.items()} | self.load(stored)

    def parse(self, name: str, text: str) -> Any:
        return scalars.convert(text, self.definitions[name].type)


def signature(declared: Mapping[str, Parameter]) -> inspect.Signature:
    empty = inspect.Parameter.empty
    # A file may list a required parameter after one with a default.
    return inspect.Signature(
        [
            AnyNameParameter(name, empty if it.default is UNSET else it.default)
            for name, it in declared.items()
        ],
        __validate_parameters__=False,
    )


def _path_as_text(value: object) -> str:
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")

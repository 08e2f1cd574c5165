"""Form fields made from a JSON Schema, and the values that were typed into them."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import pydantic_core

from giveway.common.errors import InvalidInput
from giveway.common.wording import brief, compact
from giveway.operations import answer_checks
from giveway.operations.answer_checks import Schema, resolved
from giveway.operations.context import LoadedFlow
from giveway.operations.views.shapes import View
from giveway.web.refusals import FieldError

MAX_FILLED = 20_000  # A field is filled in with a value of up to this many characters.

_MAX_BUTTONS = 5
_NONE: Mapping[str, Any] = {}


class Choice(NamedTuple):
    text: str
    label: str
    value: object


class Field(NamedTuple):
    name: str
    control: Literal["choice", "integer", "number", "decimal", "date", "text", "json"]
    required: bool  # It must not be left empty.
    schema: Schema
    empty_is_null: bool = False
    default: str | None = None
    hint: str = ""
    choices: tuple[Choice, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    text: str = ""  # The field begins with this.


class AnswerForm(NamedTuple):
    fields: list[Field]
    buttons: Field | None  # Each of its choices is a button that sends the form.


def parameter_fields(flow: LoadedFlow, like: Mapping[str, Any] = _NONE) -> list[Field]:
    """Return a field for each parameter, filled in with the values of `like`."""
    schema = flow.parameters.codec.schema()
    fields = []
    for field in _fields_of(resolved(schema, schema), schema):
        declared = flow.parameters.declared[field.name]
        if declared.default is not declared.empty:
            field = field._replace(default=_as_text(declared.default))
        fields.append(_prefilled(field, like[field.name]) if field.name in like else field)
    return fields


def parameters(
    flow: LoadedFlow, form: Mapping[str, str], like: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the typed parameters as JSON data. An unchanged field keeps its value of `like`."""
    fields = parameter_fields(flow, like)
    kept = {
        it.name: like[it.name] for it in fields if it.name in like and _text(it, form) == it.text
    }
    typed = [field for field in fields if field.name not in kept]
    values = _values(typed, form, lambda field, text: flow.parameters.parse(field.name, text))
    # What was typed for a parameter that has gone is passed on, to be refused and not dropped.
    return {name: text for name, text in typed_texts(form).items() if text} | kept | values


def typed_texts(form: Mapping[str, str]) -> dict[str, str]:
    return {name[6:]: text for name, text in form.items() if name.startswith("value.")}


def answer_form(question: View) -> AnswerForm:
    """Lay out a question's form, filled in with the answer that its flow has just refused."""
    fields, refused = answer_fields(question["schema"]), question.get("refused")
    given = refused if fields[0].name and isinstance(refused, dict) else {"": refused}
    fields = [
        _prefilled(it, given[it.name]) if given.get(it.name) is not None else it for it in fields
    ]
    first = next((field for field in fields if field.name in ("", "choice")), fields[0])
    others = [field for field in fields if field is not first]
    is_commented = first.name == "choice" and [it.name for it in others] in ([], ["comment"])
    if first.choices and (is_commented or (not first.name and len(first.choices) <= _MAX_BUTTONS)):
        return AnswerForm(others, first)
    return AnswerForm(fields, None)


def answer(schema: Schema, form: Mapping[str, str]) -> Any:
    def read(field: Field, text: str) -> object:
        picked = (choice.value for choice in field.choices if choice.text == text)
        value = next(picked, answer_checks.from_text(field.schema, schema, text))
        if field.control in ("integer", "number") and not isinstance(value, int | float):
            raise FieldError(f"value.{field.name}", f"{brief(text)} is not a number.")
        if field.control == "integer" and isinstance(value, float) and not value.is_integer():
            raise FieldError(f"value.{field.name}", f"{brief(text)} is not a whole number.")
        return value

    fields = answer_fields(schema)
    values = _values(fields, form, read)
    return values if fields[0].name else values[""]


def json_object(label: str, text: str | None, field: str = "params") -> dict[str, Any]:
    try:
        value = pydantic_core.from_json((text or "").strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise FieldError(field, f"{label} must be valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise FieldError(field, f'{label} must be a JSON object, such as {{"name": "value"}}.')
    return value


def integer(label: str, text: str | None) -> int | None:
    """Parse a whole number. A leading `#` is allowed, because the pages show ids with one."""
    if not (text := (text or "").strip()):
        return None
    digits = text.removeprefix("#").removeprefix("-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
        raise InvalidInput(f"{label} must be a whole number, not {text[:40]!r}.")
    return int(text.removeprefix("#"))


def filled(fields: list[Field], form: Mapping[str, str]) -> dict[str, str]:
    """Return the typed texts by name. An empty one is left out, so that its default applies."""
    for field in fields:
        if field.required and not _text(field, form).strip():
            raise FieldError(f"value.{field.name}", f"{field.name or 'A value'} is required.")
    return {field.name: text for field in fields if (text := _text(field, form))}


def _values(
    fields: list[Field], form: Mapping[str, str], read: Callable[[Field, str], object]
) -> dict[str, Any]:
    texts = filled(fields, form)
    given = [field for field in fields if field.name in texts or field.empty_is_null]
    return {it.name: read(it, texts[it.name]) if it.name in texts else None for it in given}


def _text(field: Field, form: Mapping[str, str]) -> str:
    return form.get(f"value.{field.name}", "")


def _prefilled(field: Field, value: object) -> Field:
    text = (_as_text(value) or "").replace("\r\n", "\n").replace("\r", "\n")
    if len(text) > MAX_FILLED or "\0" in text:
        return field._replace(required=False, default="as before: too long to show")
    return field._replace(text=text, required=field.required and bool(text))


def answer_fields(schema: Schema) -> list[Field]:
    """Return a field for each property of an object, and for any other type one unnamed field."""
    top = resolved(schema, schema)
    return _fields_of(top, schema) if top.get("properties") else [_field("", schema, schema, True)]


def _fields_of(record: Schema, top: Schema) -> list[Field]:
    required = record.get("required", ())
    properties = record.get("properties", {})
    return [_field(name, schema, top, name in required) for name, schema in properties.items()]


def _field(name: str, given: Schema, top: Schema, has_no_default: bool) -> Field:
    every = answer_checks.options(given, top)
    members = [member for member in every if member.get("type") != "null"]
    is_nullable = len(members) < len(every)
    field = Field(name, "json", has_no_default and not is_nullable, given)._replace(
        empty_is_null=has_no_default and is_nullable,
        default=_as_text(given.get("default")),
        hint=given.get("description", ""),
    )
    if answer_checks.is_decimal(members):
        return field._replace(control="decimal")
    schema = members[0] if len(members) == 1 else {}
    kind = schema.get("type")
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if kind == "boolean" and values is None:
        choices = (Choice("true", "Yes", True), Choice("false", "No", False))
        return field._replace(control="choice", choices=choices)
    if values is not None:
        texts = [_as_text(value) or compact(value) for value in values]
        return field._replace(control="choice", choices=tuple(map(Choice, texts, texts, values)))
    if kind in ("integer", "number"):
        return field._replace(
            control=kind, minimum=schema.get("minimum"), maximum=schema.get("maximum")
        )
    if kind == "string":
        form = schema.get("format", "")
        hint = field.hint or _text_hint(form)
        return field._replace(control="date" if form == "date" else "text", hint=hint)
    return field._replace(hint=field.hint or _json_hint(schema))


def _text_hint(form: str) -> str:
    if form in answer_checks.FORMATS and form != "date":
        return f"such as {answer_checks.FORMATS[form][1]}"
    return "base64" if form == "base64url" else ""


def _json_hint(schema: Schema) -> str:
    if schema.get("type") == "array":
        holds_numbers = schema.get("items", {}).get("type") in ("integer", "number")
        return "a JSON list, such as [1, 2]" if holds_numbers else "a JSON list"
    if names := schema.get("properties"):
        return f"a JSON object with {', '.join(names)}"
    return "a JSON object" if schema.get("type") == "object" else "text or JSON"


def _as_text(value: object) -> str | None:
    plain = pydantic_core.to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)
    return plain if plain is None or isinstance(plain, str) else compact(plain)

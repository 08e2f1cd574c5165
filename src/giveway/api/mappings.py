"""Job dispatcher mappings: which registered step, with which config, does each step of a flow.

A mapping names registered steps only, so whoever may start a flow cannot make it run other code.
"""

import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from giveway.api.signatures import hint_of, signature_of
from giveway.common.errors import GivewayError, InvalidInput, unknown
from giveway.common.values import Codec
from giveway.workers import replay
from giveway.workers.runtime.code import StepCode
from giveway.workers.runtime.scope import CURRENT

MAX_FILE = 2**20  # bytes

_SHAPE = '{"step": {"dispatcher": "name", "config": {...}}}'
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Dispatcher(Protocol):
    """A registered step."""

    name: str

    @property
    def function(self) -> Callable[..., Any]: ...

    @property
    def code(self) -> StepCode: ...


class Assignment(NamedTuple):
    dispatcher: str
    config: dict[str, Any]


class MappingFile(dict[str, Any]):
    """A mapping that knows where it was written, for the sake of errors."""

    def __init__(self, entries: Mapping[str, Any], path: Path, text: str) -> None:
        super().__init__(entries)
        self._path, self._text = path, text

    def place(self, keys: list[str]) -> str:
        at = 0
        for key in keys:
            if found := re.compile(rf"""(?<![\w-]){re.escape(key)}["']?\s*:""").search(
                self._text, at
            ):
                at = found.start()
        line = self._text.count("\n", 0, at) + 1
        return f"{self._path}, line {line}"


def read_mapping(path: str | Path) -> dict[str, Any]:
    """Read a mapping from a JSON or YAML file."""
    file = Path(path)
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE + 1)
    except OSError as error:
        raise InvalidInput(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_FILE:
        raise InvalidInput(
            f"{file} is larger than the {MAX_FILE // 2**20} MiB that a mapping may be."
        )
    try:
        is_yaml = file.suffix.lower() in (".yaml", ".yml")
        entries = _from_yaml(file, text) if is_yaml else _from_json(file, text)
    except RecursionError:
        raise InvalidInput(f"{file} is nested too deeply.") from None
    if not isinstance(entries, dict):
        raise InvalidInput(f"{file}, line 1: expected a mapping such as {_SHAPE}.")
    return MappingFile(entries, file, text)


def check(mapping: object, steps: Collection[str], dispatchers: Mapping[str, Dispatcher]) -> str:
    """Return the mapping as it is stored. An entry of None restores the flow's own step."""
    if not isinstance(mapping, Mapping):
        raise InvalidInput(f"jdm must be a mapping such as {_SHAPE}, not {type(mapping).__name__}.")
    for name, entry in mapping.items():
        keys = [str(name)]
        try:
            if name not in steps:
                raise unknown("step", str(name), steps)
            if entry is not None:
                _check_entry(entry, dispatchers, keys)
        except GivewayError as error:
            where = mapping.place(keys) if isinstance(mapping, MappingFile) else "jdm"
            raise InvalidInput(f"{where}: {'.'.join(keys)}: {error}") from None
    return Codec(dict[str, Any], "The mapping").dump_json(mapping)


def assignment_for(step: str) -> Assignment | None:
    """Return what the present run's mapping says about one of its steps."""
    scope = CURRENT.get()
    entry = None if scope is None else scope.execution.mapping.get(step)
    return None if entry is None else Assignment(entry["dispatcher"], entry.get("config") or {})


def configured(dispatcher: Dispatcher, config: Mapping[str, Any]) -> dict[str, Any]:
    """Turn JSON config into the keyword arguments that the dispatcher's hints ask for."""
    return {key: _config_value(dispatcher, key, value) for key, value in config.items()}


def reroute(
    execution: "replay.execution.Execution",
    step: Dispatcher,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[StepCode, tuple[Any, ...], dict[str, Any]]:
    """Return what to call for a step of a Python flow. It keeps the step's own name."""
    flow: Any = execution.code
    assignment = assignment_for(step.name) if execution.mapping and flow.maps_calls else None
    if assignment is None:
        return step.code, args, kwargs
    dispatchers = flow.dispatchers()
    if assignment.dispatcher not in dispatchers:
        raise unknown("dispatcher", assignment.dispatcher, dispatchers)
    dispatcher = dispatchers[assignment.dispatcher]
    config = configured(dispatcher, assignment.config)
    positions = list(signature_of(dispatcher.function).parameters)
    args = tuple(
        config.pop(positions[index], given) if index < len(positions) else given
        for index, given in enumerate(args)
    )
    return replace(dispatcher.code, name=step.name), args, kwargs | config


def _check_entry(entry: object, dispatchers: Mapping[str, Dispatcher], keys: list[str]) -> None:
    """Check one entry, and leave in `keys` the path to whatever is refused."""
    if not isinstance(entry, Mapping):
        raise InvalidInput(f'expected {{"dispatcher": ..., "config": ...}}, not {entry!r:.60}.')
    for key in entry:
        if key not in ("dispatcher", "config"):
            keys.append(str(key))
            raise unknown("key", str(key), ["dispatcher", "config"])
    name, config = entry.get("dispatcher"), entry.get("config")
    keys.append("dispatcher")
    if not isinstance(name, str):
        raise InvalidInput("expected the name of a registered step.")
    if name not in dispatchers:
        raise unknown("dispatcher", name, dispatchers)
    keys[-1] = "config"
    if not isinstance(config, Mapping | None):
        raise InvalidInput(
            f"expected a mapping of the dispatcher's parameters, not {config!r:.60}."
        )
    for key, value in (config or {}).items():
        keys[2:] = [str(key)]
        _config_value(dispatchers[name], str(key), value)


def _config_value(dispatcher: Dispatcher, key: str, value: object) -> Any:
    parameters = signature_of(dispatcher.function).parameters
    named = [name for name, parameter in parameters.items() if parameter.kind in _BY_NAME]
    takes_any = any(p.kind is inspect.Parameter.VAR_KEYWORD for p in parameters.values())
    if key not in named and not takes_any:
        raise unknown(f"parameter of {dispatcher.name!r}", key, named)
    what = f"The config of {dispatcher.name!r}"
    return Codec(hint_of(dispatcher.function, key), what).load(Codec(Any, what).dump_json(value))


def _from_json(file: Path, text: str) -> object:
    def refuse_twice(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries = {}
        for key, value in pairs:
            if key in entries:
                where = MappingFile({}, file, text).place([key])
                raise InvalidInput(f"{where}: the key {key!r} is given twice.")
            entries[key] = value
        return entries

    try:
        return json.loads(text, object_pairs_hook=refuse_twice)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{file}, line {error.lineno}: not valid JSON: {error.msg}.") from None


def _from_yaml(file: Path, text: str) -> object:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.events import AliasEvent

    reader = YAML(typ="safe", pure=True)
    try:
        for event in reader.parse(text):
            if isinstance(event, AliasEvent):
                line = event.start_mark.line + 1
                raise InvalidInput(f"{file}, line {line}: a mapping cannot use YAML aliases.")
        return reader.load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InvalidInput(f"{file}, line {mark.line + 1 if mark else 1}: {problem}.") from None

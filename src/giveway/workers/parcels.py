"""One attempt at a step, packed to run in another process, and its answer.

The call travels as a pickle, which is never stored. The answer comes back as the JSON that is
stored, so a step gives the same result and the same error wherever it runs.
"""

import dataclasses
import importlib
import io
import logging
import pickle
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, Literal

import cloudpickle

from giveway.common import secrets
from giveway.common.errors import InvalidInput
from giveway.common.values import Codec
from giveway.common.wire import Execute
from giveway.workers import failures
from giveway.workers.code import PLACES, StepCode
from giveway.workers.scope import CURRENT, Scope

Answer = tuple[Literal["result", "unstorable", "error"], str]


@dataclass
class Parcel:
    call: bytes  # the function, its arguments, its result's type and the step's app
    what: str  # names the result in errors
    order: Execute
    step: str | None
    attempt: int
    database: str
    database_id: str
    stop_grace: float
    log_level: int
    secrets: dict[str, str]


def sent_away(code: StepCode, place: str, open_app: Callable[[], Any]) -> StepCode:
    """The step, as one whose body sends it to `place` and waits for the answer."""

    def send(*args: Any, **kwargs: Any) -> str | InvalidInput:
        scope = CURRENT.get()
        assert scope is not None
        parcel = _pack(code, (code.function, args, kwargs, code.results.hint, open_app), scope)
        kind, text = importlib.import_module(PLACES[place]).carry_out(parcel, scope)
        if kind == "error":
            raise failures.thaw(text, "In the step's own process:")
        return InvalidInput(text) if kind == "unstorable" else str(text)

    results = _Answers(code.results.hint, code.results.what)
    return dataclasses.replace(code, function=send, is_async=False, results=results)


class _Answers(Codec):
    """A result that is JSON already, or the reason why it cannot be: that is never retried."""

    def round_trip(self, value: object) -> tuple[str, Any]:
        if isinstance(value, InvalidInput):
            raise value
        secrets.refuse(value, self.what)
        return str(value), self.load(str(value))


def _pack(code: StepCode, call: object, scope: Scope) -> Parcel:
    stream = io.BytesIO()
    try:
        _Pickler(stream, pickle.HIGHEST_PROTOCOL).dump(call)
    except Exception as error:
        raise InvalidInput(
            f"Step {code.name!r} cannot be sent to another process: {error}. Its arguments must be "
            "picklable; so must the variables that it uses, unless it is at the top level of a "
            "module that can be imported."
        ) from None
    worker = scope.execution.worker
    return Parcel(
        stream.getvalue(),
        code.results.what,
        scope.execution.order,
        scope.step,
        scope.attempt,
        worker.db.name,
        worker.database_id,
        worker.stop_grace,
        logging.getLogger().level,
        secrets.guarded(),
    )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What can be imported goes by its name. The rest, such as a script's code, goes whole."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.FunctionType | type):
            module = sys.modules.get(thing.__module__)
            if module is not None and not _can_be_imported(module):
                cloudpickle.register_pickle_by_value(module)
            elif module is not None and _function_of_step(module, thing.__qualname__) is thing:
                return _function_of_step, (module, thing.__qualname__)
        return super().reducer_override(thing)


def _function_of_step(module: types.ModuleType, qualname: str) -> object:
    """In its module, the function's name stands for the step that wraps it."""
    step = reduce(lambda holder, name: getattr(holder, name, None), qualname.split("."), module)  # type: ignore[arg-type, return-value]
    return getattr(step, "function", None)


@cache
def _can_be_imported(module: types.ModuleType) -> bool:
    """Not so a script, or a file that was loaded under a name that is not its own."""
    name, file = module.__name__, getattr(module, "__file__", None)
    if name == "__main__" or file is None:
        return name != "__main__"
    top = name.partition(".")[0]
    finders = (getattr(finder, "find_spec", None) for finder in sys.meta_path)
    spec = next(filter(None, (find(top, None) for find in finders if find is not None)), None)
    return spec is not None and (top != name or spec.origin in (file, "frozen"))

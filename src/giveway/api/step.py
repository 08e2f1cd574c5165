"""A step: a function whose result is stored, so that it never runs again once it has finished."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, overload

from giveway.api import caller
from giveway.api.signatures import hint_of
from giveway.common import checks
from giveway.common.checks import Seconds
from giveway.common.values import Codec
from giveway.workers import calls
from giveway.workers.code import StepCode

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class Step(Generic[P, R]):
    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        retries: int = 0,
        backoff: Seconds = 1,
        timeout: Seconds | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = checks.name("A step's name", name or function.__name__)
        self._is_async = inspect.iscoroutinefunction(function)
        self._retries = checks.whole("retries", retries)
        self._backoff = checks.seconds("backoff", backoff)
        self._timeout = checks.optional_seconds("timeout", timeout)

    def __repr__(self) -> str:
        return f"<Step {self.name}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._is_async:
            return self._awaited(args, kwargs)  # type: ignore[return-value]
        port = caller.port()
        if port is None:
            return self.function(*args, **kwargs)
        value: R
        value, error = calls.complete(calls.step(port, self._code, args, kwargs))
        if error is not None:
            raise error
        return value

    @overload
    async def acall(
        self: "Step[P, Coroutine[Any, Any, T]]", *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    async def acall(self, *args: Any, **kwargs: Any) -> Any:
        """Run a `def` step on another thread, so that an async flow's other branches go on."""
        return await self._awaited(args, kwargs)

    async def _awaited(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        port = caller.port(awaited=True)
        function: Callable[..., Any] = self.function
        if port is None:
            import asyncio

            if self._is_async:
                return await function(*args, **kwargs)
            return await asyncio.to_thread(function, *args, **kwargs)
        value, error = await calls.step(port, self._code, args, kwargs)
        if error is not None:
            raise error
        return value

    @cached_property
    def _code(self) -> StepCode:
        results = Codec(hint_of(self.function, "return"), f"The result of step {self.name!r}")
        _ = results.adapter  # a type that cannot be stored is reported before the step has run
        return StepCode(
            self.name,
            self.function,
            self._is_async,
            results,
            self._retries,
            self._backoff,
            self._timeout,
        )

"""A step: a function whose result is stored, so that it never runs again once it has finished."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property
from types import MethodType
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, cast, overload

from giveway.api import awaiting, caller, mappings
from giveway.api.app_base import AppBase
from giveway.api.signatures import hint_of, signature_of
from giveway.common import checks
from giveway.common.checks import Seconds
from giveway.common.errors import InvalidInput
from giveway.common.values import Codec
from giveway.workers import replay
from giveway.workers.replay import flow_driver
from giveway.workers.runtime.code import EXECUTORS, StepCode, ValueOrError

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class StepOptions(TypedDict, total=False):
    name: str
    retries: int
    backoff: Seconds
    jitter: float
    retry_on: checks.RetryOn
    timeout: Seconds | None
    on: Literal["thread", "process", "dask"]
    limit: str | None
    cleanup: "Step[..., Any] | None"


class Step(Generic[P, R]):
    def __init__(self, app: AppBase, function: Callable[P, R], options: StepOptions) -> None:
        functools.update_wrapper(self, function)
        checks.options("A step", options, StepOptions.__annotations__)
        self.app = app
        self.function = function
        self.name = checks.name("A step's name", options.get("name") or function.__name__)
        self.is_async = inspect.iscoroutinefunction(function)
        self._retries = checks.whole("retries", options.get("retries", 0))
        self._backoff = checks.seconds("backoff", options.get("backoff", 1))
        self._jitter = checks.jitter(options.get("jitter", 0))
        self._retry_on = checks.retry_on(options.get("retry_on"))
        self._timeout = checks.optional_seconds("timeout", options.get("timeout"))
        limit = options.get("limit")
        self._limit = None if limit is None else checks.name("limit", limit)
        self._cleanup = cleanup = options.get("cleanup")
        if cleanup is not None and not isinstance(cleanup, Step):
            raise InvalidInput(f"cleanup must be a step, made with @app.step, not {cleanup!r}.")
        if cleanup is not None:
            try:
                signature_of(cleanup.function).bind(None)
            except TypeError as error:
                raise InvalidInput(
                    f"The cleanup {cleanup.name!r} is called with the result of step {self.name!r} "
                    f"as its one argument, and cannot be: {error}."
                ) from None
        self._place = options.get("on", "thread")
        if self._place not in (places := ["thread", *EXECUTORS]):
            raise InvalidInput(f"on must be one of {', '.join(places)}, not {self._place!r}.")

    def __repr__(self) -> str:
        return f"<Step {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the function. In another process a step is always a plain call."""
        return Step, (None, self.function, {"name": self.name})

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.is_async:
            return awaiting.tracked(self._awaited(args, kwargs), self.name)  # type: ignore[return-value]
        driver = caller.driver()
        if driver is None:
            return self.function(*args, **kwargs)
        call = mappings.reroute(driver.execution, self, args, kwargs)
        return cast(R, unwrap(flow_driver.run_sync(replay.calls.step(driver, *call))))

    @overload
    async def acall(
        self: "Step[P, Coroutine[Any, Any, T]]", *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @awaiting.required
    async def acall(self, *args: Any, **kwargs: Any) -> Any:
        """Run a `def` step on another thread, so that an async flow's other branches go on."""
        return await self._awaited(args, kwargs)

    async def _awaited(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        driver = caller.driver(awaited=True)
        function: Callable[..., Any] = self.function
        if driver is None:
            import asyncio

            if self.is_async:
                return await function(*args, **kwargs)
            return await asyncio.to_thread(function, *args, **kwargs)
        call = mappings.reroute(driver.execution, self, args, kwargs)
        return unwrap(await replay.calls.step(driver, *call))

    def warm_up(self) -> None:
        _ = self.code

    @cached_property
    def code(self) -> StepCode:
        results = Codec(hint_of(self.function, "return"), f"The result of step {self.name!r}")
        _ = results.adapter  # This reports a type that cannot be stored before the step runs.
        limit = None
        if self._limit is not None:
            from giveway.api.limits import RateLimits

            declared = RateLimits(self.app.project, self.app.rate_limits)
            limit = declared.for_step(self.name, self.function, self._limit)
        code = StepCode(
            self.name,
            self.function,
            self.is_async,
            results,
            self._retries,
            self._backoff,
            self._timeout,
            limit,
            None if self._cleanup is None else self._cleanup.code,
            jitter=self._jitter,
            retry_on=self._retry_on,
        )
        if self._place == "thread":
            return code
        from giveway.workers.executors.step_requests import remote_step

        app = self.app
        app_type: Callable[..., AppBase] = type(app)
        return remote_step(code, self._place, functools.partial(app_type, app.db, app.project))


def unwrap(outcome: ValueOrError) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value

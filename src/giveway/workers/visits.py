"""Running a parcel, in a process that has no worker."""

import inspect
import logging
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, cast

from giveway.common import secrets
from giveway.workers import capture, failures
from giveway.workers.parcels import Answer, Parcel, pack_result, unpack_call
from giveway.workers.scope import CURRENT, Scope

Post = Callable[..., None]  # sends home ("note", source, text) or ("progress", done, total)


class Visit:
    """Stands in for the run's `Execution`, as far as a step's code can see it."""

    leaving = None

    def __init__(self, parcel: Parcel, post: Post) -> None:
        self._parcel, self._post = parcel, post
        self.order, self.run_id = parcel.order, parcel.order.run_id
        self.code = self
        self.scope = Scope(cast(Any, self), parcel.step, parcel.attempt, parcel.digest)
        self.worker = SimpleNamespace(
            db=SimpleNamespace(name=parcel.database, location=parcel.database_location),
            database_id=parcel.database_id,
            stop_grace=parcel.stop_grace,
            guardian=None,  # what a step starts belongs to its process's tree
            echo=False,
        )

    def run(self) -> Answer:
        parcel = self._parcel
        for value, name in parcel.secrets.items():
            secrets.guard(name, value)
        logging.getLogger().setLevel(parcel.log_level)
        try:
            (function, args, kwargs, self._open_app), classes = unpack_call(parcel)
            return pack_result(self._call(function, args, kwargs), classes)
        except BaseException as error:
            return failures.freeze(error, None)

    @cached_property
    def app(self) -> Any:
        return self._open_app()

    def note(self, step: str | None, source: str, text: str) -> None:
        self._post("note", source, text)

    def open_notebook(self) -> "Visit":
        return self

    def _post_progress(self, progress: tuple[float, float | None]) -> None:
        self._post("progress", *progress)

    progress = property(fset=_post_progress)

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        outer = CURRENT.set(self.scope)
        try:
            with capture.capturing():
                if not inspect.iscoroutinefunction(function):
                    return function(*args, **kwargs)
                import asyncio

                return asyncio.run(function(*args, **kwargs))
        finally:
            CURRENT.reset(outer)

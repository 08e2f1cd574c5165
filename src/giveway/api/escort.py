"""The worker that a plain call or `giveway run` brings along when none is alive."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from giveway.api import caller

if TYPE_CHECKING:
    from giveway.api.run import Run
    from giveway.workers.worker import Worker

R = TypeVar("R")

_LOOK_EVERY = 1.0  # seconds; the worker that was alive at the start may have died since


def see_through(
    run: Run[Any],
    *,
    every: float = _LOOK_EVERY,
    meanwhile: Callable[[], None] = lambda: None,
    echo: bool = True,
    cancelled: threading.Event | None = None,
) -> None:
    """Return once the run has ended. Ctrl-C stops a run that this process was executing."""
    client = run.app.client
    worker: Worker | None = None
    try:
        while not (cancelled and cancelled.is_set()):
            if worker is None and not client.is_served(run.id):
                worker = run.app.start_worker(escorts=run.id, echo=echo)
            verdicts = client.watch([run.id], timeout=every, cancelled=cancelled)
            meanwhile()  # at the end too, since the worker may take a while to drain
            if verdicts is not None:
                return
    except KeyboardInterrupt:
        if worker is not None:
            run.stop()
            with suppress(KeyboardInterrupt):
                client.watch([run.id], timeout=2 * worker.stop_grace)
            worker.close(0)
            worker = None
        raise
    finally:
        if worker is not None:
            worker.close()


def result(run: Run[R]) -> R:
    see_through(run)
    return run.result(0)


async def aresult(run: Run[R]) -> R:
    await caller.wait_on_a_thread(partial(see_through, run))
    return run.result(0)

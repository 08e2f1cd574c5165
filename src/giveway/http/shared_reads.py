"""One read of the database for the requests that need the same kind of thing at the same time.

Each statement lets go of the GIL, so many threads that read at once mostly wait for each other.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

Item = TypeVar("Item")
T = TypeVar("T")


class SharedReads:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[Any]] = {}
        self._latest: dict[Hashable, asyncio.Task[Any]] = {}

    async def join(self, key: Hashable, item: Item, read: Callable[[list[Item]], T]) -> T:
        """Return what `read` gives for the items of all who join the key before it begins.

        It begins after this call, so it sees all that was committed before.
        """
        if key not in self._waiting:
            self._waiting[key] = []
            self._latest[key] = asyncio.create_task(self._read(key, read, self._latest.get(key)))
        self._waiting[key].append(item)
        found: T = await asyncio.shield(self._latest[key])
        return found

    async def _read(
        self, key: Hashable, read: Callable[[list[Any]], T], earlier: asyncio.Task[Any] | None
    ) -> T:
        if earlier is not None:
            await asyncio.wait([earlier])
        try:
            return await run_in_threadpool(read, self._waiting.pop(key))
        finally:
            if key not in self._waiting:
                del self._latest[key]

"""What a forked child must let go of.

A child that kept the scheduler's lock or a worker's socket open would keep them alive after
their owner was killed.
"""

import os
import weakref
from typing import Protocol


class Inherited(Protocol):
    def disown(self) -> None:
        """Runs in the child, which has none of the parent's other threads."""


_inherited: weakref.WeakSet[Inherited] = weakref.WeakSet()


def disown_in_children(thing: Inherited) -> None:
    _inherited.add(thing)


def _disown_all() -> None:
    for thing in list(_inherited):
        thing.disown()


os.register_at_fork(after_in_child=_disown_all)

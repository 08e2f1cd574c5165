"""Executing a flow's code, and giving each finished call its stored outcome."""

from typing import TYPE_CHECKING

from giveway.common import lazy

# A process that only starts runs needs none of these.
if TYPE_CHECKING:
    from giveway.workers.replay import calls as calls
    from giveway.workers.replay import execution as execution
    from giveway.workers.replay import history as history
else:
    __getattr__ = lazy.submodules(__name__)

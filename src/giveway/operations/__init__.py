"""All that users can have done. Each operation is one function, which every interface calls.

An operation checks its input, builds its command and sends it. `views` holds what users can read.
"""

from typing import TYPE_CHECKING

from giveway.common import lazy

if TYPE_CHECKING:
    from giveway.operations import bulk as bulk
    from giveway.operations import calling_step as calling_step
    from giveway.operations import choices as choices
    from giveway.operations import files as files
    from giveway.operations import flows as flows
    from giveway.operations import lookup as lookup
    from giveway.operations import maintenance as maintenance
    from giveway.operations import projects as projects
    from giveway.operations import runs as runs
    from giveway.operations import schedules as schedules
    from giveway.operations import search as search
    from giveway.operations import signals as signals
    from giveway.operations import state as state
    from giveway.operations import subscribers as subscribers
    from giveway.operations import task_bulk as task_bulk
    from giveway.operations import task_files as task_files
    from giveway.operations import tasks as tasks
    from giveway.operations import users as users
    from giveway.operations import webhooks as webhooks
    from giveway.operations import workers as workers
else:
    __getattr__ = lazy.submodules(__name__)

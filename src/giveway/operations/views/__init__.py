"""What the store holds, in the shape that HTTP returns and `--json` prints."""

from typing import TYPE_CHECKING

from giveway.common import lazy

if TYPE_CHECKING:
    from giveway.operations.views import files as files
    from giveway.operations.views import flows as flows
    from giveway.operations.views import history as history
    from giveway.operations.views import projects as projects
    from giveway.operations.views import queues as queues
    from giveway.operations.views import runs as runs
    from giveway.operations.views import schedules as schedules
    from giveway.operations.views import signals as signals
    from giveway.operations.views import step_records as step_records
    from giveway.operations.views import tasks as tasks
    from giveway.store.database import Sql

    # One consistent reading of the database. An interface only passes it on to views.
    Snapshot = Sql
else:
    Snapshot = object
    __getattr__ = lazy.submodules(__name__)

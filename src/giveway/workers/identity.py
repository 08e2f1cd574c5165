"""What a worker says of itself and of its database."""

import os
import re
import socket

from giveway.store import schema
from giveway.store.database import Database
from giveway.workers.messages import DatabaseInfo


def new_worker_id() -> str:
    host = re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0], flags=re.ASCII)[:40]
    return f"{host}-{os.getpid()}-{os.urandom(4).hex()}"


def describe(db: Database) -> DatabaseInfo:
    """It is read at the start, since a step that needs it may come during an outage."""
    with db.reading() as sql:
        return DatabaseInfo(db.name, db.location, schema.database_id(sql))

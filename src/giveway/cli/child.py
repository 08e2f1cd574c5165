"""The process in which a supervisor's flows execute."""

import json
import logging
import os
import signal
import sys
import threading

from giveway.api import loading
from giveway.common.errors import GivewayError
from giveway.operations.hosting import start_worker
from giveway.operations.supervisor import Lifeline


def command(flows: str | None, db: str | None, queues: list[str] | None, grace: float) -> list[str]:
    # -P: a file of the user's named like one of our imports must not stand in for it.
    return [sys.executable, "-P", "-m", __name__, json.dumps([flows, db, queues, grace])]


def main(flows: str | None, db: str | None, queues: list[str] | None, grace: float) -> None:
    lifeline = Lifeline()
    logging.getLogger().setLevel(logging.INFO)  # for runs' logs; the flows may set another
    loaded = loading.load(flows, db)
    for file, error in loaded.broken.items():
        print(f"{file} does not load: {error}", file=sys.stderr, flush=True)
    _ = loaded.client.db
    told_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())
    lifeline.report_database(loaded.client.location)
    worker = start_worker(loaded.client, *loaded.offering(), schedules=False, queues=queues)
    told_to_stop.wait()
    worker.close(grace)


if __name__ == "__main__":
    status = 0
    try:
        main(*json.loads(sys.argv[1]))
    except GivewayError as error:
        print(error, file=sys.stderr)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # a thread that the flows left behind must not keep the process alive

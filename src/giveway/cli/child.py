"""The process in which a supervisor's flows execute."""

import json
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from giveway.api import loading, subscribers
from giveway.cli import logs
from giveway.cli.sources import Sources
from giveway.common.errors import GivewayError
from giveway.operations import lifeline
from giveway.operations.hosting import start_worker
from giveway.workers.spawning import let_forks_die_of_sigterm

_NO_DEADLINE = 1e9  # seconds
_NAMED_FLOWS = 20


def main(flows: str | None, queues: list[str] | None, grace: float) -> None:
    drains: SimpleQueue[float] = SimpleQueue()  # each request's grace period
    supervisor = lifeline.Lifeline(on_retire=lambda: drains.put(_NO_DEADLINE))
    logging.getLogger().setLevel(logging.INFO)  # for runs' logs; the flows may set another
    sources = Sources(flows)
    with sources.noting_imports():
        loaded = loading.load(flows, os.environ.get("GIVEWAY_DB") or None)
    _ = loaded.client.db
    if flows is not None:  # for a `giveway` command in a shell step, wherever that runs
        os.environ["GIVEWAY_FLOWS"] = str(Path(flows).resolve()) if Path(flows).exists() else flows
    signal.signal(signal.SIGTERM, lambda *_: drains.put(grace))
    let_forks_die_of_sigterm()
    supervisor.report_database(loaded.client.location)
    worker = start_worker(loaded.client, *loaded.offering(), schedules=False, queues=queues)
    subscribers.attend(worker, loaded.apps)
    supervisor.report(lifeline.WORKING, _summary(loaded, flows))
    while True:
        try:
            seconds = drains.get(timeout=sources.rest())
            break
        except Empty:
            if (change := sources.change()) is not None:
                supervisor.report(lifeline.OUTDATED, change)
    if seconds == _NO_DEADLINE:
        # A SIGTERM that comes meanwhile still sets a deadline.
        signal.signal(signal.SIGTERM, lambda *_: signal.setitimer(signal.ITIMER_REAL, grace + 0.01))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        seconds = seconds if drains.empty() else grace
    with suppress(KeyboardInterrupt):  # on which `close` hands back what still executes
        worker.close(seconds)


def _summary(loaded: loading.Loaded, flows: str | None) -> str:
    names = sorted(flow.name for flow in loaded.offering()[0])
    more = f" and {len(names) - _NAMED_FLOWS} more" if len(names) > _NAMED_FLOWS else ""
    if names:
        found = f"Flows: {', '.join(names[:_NAMED_FLOWS])}{more}."
    elif flows is None:
        found = "No flows were found in flows.py or flows/. Add one, or name a place with --flows."
    else:
        found = f"No flows were found in {flows}."
    broken = [f"{file} does not load: {error}" for file, error in loaded.broken.items()]
    return "\n".join([found, *broken])


if __name__ == "__main__":
    status = 0
    logs.inherit()
    try:
        main(*json.loads(sys.argv[1]))
    except GivewayError as error:
        logging.getLogger("giveway").error("%s", error)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # a thread that the flows left behind must not keep the process alive

"""giveway on a new database, with a worker in another process."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import giveway
from benchmarks import driving as d
from benchmarks.flows import QUEUE, make_app

ROOT = Path(__file__).parent.parent
WORKERS = {
    "command": ["-m", "giveway", "worker", "--flows", "benchmarks.flows:app"],
    "in-process": ["-m", "benchmarks.flows"],
}


class Rig:
    def __init__(self, db, log, worker, env):
        self.app = make_app(db)
        self.flows = self.app.flows
        self._command = [sys.executable, *WORKERS[worker]]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIVEWAY_")}
        self._env = {**inherited, **env, "GIVEWAY_DB": db}
        self._log = log
        self.worker = None

    def set_slots(self, slots):
        self.app.set_slots(QUEUE, slots)

    def start_worker(self):
        """Returns once it has executed a run, in a queue that is not being measured."""
        first = self.flows["noop"].options(queue="spare").start(0)
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.worker = subprocess.Popen(self._command, cwd=ROOT, env=self._env, **streams)
        self.result(first)

    def kill_worker(self):
        if self.worker is not None and self.worker.poll() is None:
            d.kill_family(self.worker.pid)
            self.worker.wait()

    def result(self, run):
        for _ in range(d.LIMIT):
            with suppress(TimeoutError):
                return run.result(timeout=1)
            if self.worker.poll() is not None:
                raise d.Failed(f"The worker has ended:\n{self._log.read_text()}")
        raise d.Failed(f"Run {run.id} has not ended after {d.LIMIT} s. {run.why()}")

    def handoff(self, count, taken=0):
        """On one slot beyond those that are `taken`, ahead of whatever else is queued."""
        self.set_slots(taken)
        runs = self.flows["stamp"].options(priority=1).start_many([{}] * count)
        self.set_slots(taken + 1)
        self.result(runs[-1])
        stamps = giveway.gather(runs)
        d.verify("order", stamps, sorted(stamps))
        return d.gap(stamps)


@contextmanager
def rig(db, slots, worker="command", env=None):
    with d.scratch(db) as (folder, url):
        made = Rig(url or str(folder / "giveway.db"), folder / "worker.log", worker, env or {})
        with closing(made.app.client):
            try:
                made.set_slots(slots)
                made.start_worker()
                yield made
            finally:
                made.kill_worker()

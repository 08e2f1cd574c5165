"""A user's project folder, with real `giveway` processes in it."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from contextlib import suppress

import psutil

import giveway
from giveway.common.commands import Start, Workers
from giveway.store import catalog
from support.waiting import LIMIT, until

LEASE = 3  # seconds, on PostgreSQL


class Site:
    def __init__(self, folder, db):
        self.folder = folder
        self.db = db
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIVEWAY_")}
        self.env = {**inherited, "GIVEWAY_DB": db, "GIVEWAY_LEASE": str(LEASE)}
        self.app = giveway.App(db)  # has no flows; for looking at runs and controlling them
        self._processes = []
        self._machines = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def cli(self, *args, expect=0):
        """Run a command to its end, and check its exit status."""
        done = subprocess.run(
            [sys.executable, "-m", "giveway", *map(str, args)],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=LIMIT,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    def json(self, *args):
        return json.loads(self.cli(*args, "--json").stdout)

    def start(self, flow, **params):
        """Start a flow once a worker has declared it, without the wait for a command."""
        return self.start_many(flow, [params])[0]

    def start_many(self, flow, calls):
        client = self.app.client
        stored = until(lambda: client.read(catalog.flows).get(("default", flow)), f"flow {flow}")
        ids = client.send(Start(stored.spec, [json.dumps(params) for params in calls]))
        return [giveway.Run(self.app, run_id) for run_id in ids]

    def runners(self):
        return [one for worker in self.app.client.send(Workers()) for one in worker["runners"]]

    def runner_of(self, run):
        found = until(lambda: [one for one in self.runners() if run.id in one["runs"]], "a runner")
        return psutil.Process(found[0]["pid"])

    def spawn(self, *args):
        """Start a `giveway` command that goes on; it is killed after the test."""
        return self.python("-m", "giveway", *args)

    def python(self, *args):
        """Its output goes to the file at `.log`."""
        log = self.folder / f"process-{len(self._processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, *map(str, args)],
                cwd=self.folder,
                env={**self.env, "TMPDIR": self._machine()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        process.log = log
        self._processes.append(process)
        return process

    def _machine(self):
        """Processes that share no temporary folder reach each other as if on different machines."""
        self._machines.append(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        return self._machines[-1].name

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                family = []
                with suppress(psutil.Error):
                    family = psutil.Process(process.pid).children(recursive=True)
                for member in [process, *family]:
                    with suppress(psutil.Error):
                        member.kill()
            process.wait()
            print(process.log.read_text(errors="replace"), end="")  # shown if the test failed
        self.app.client.close()
        for machine in self._machines:
            machine.cleanup()

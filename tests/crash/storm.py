"""Two supervisors, an embedded worker and two clients at work, and seeded blows against them.

The seed fixes the blows and each client's choices. Their timing is the machine's.
"""

import itertools
import json
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from support.waiting import LIMIT, until

import giveway
from crash.checker import Evidence
from giveway.store import checking

KILLS = ["client", "worker", "worker", "worker", "supervisor", "scheduler", "embedded", "machine"]
FREEZES = ["frozen worker", "frozen scheduler", "frozen client"]
BLOWS = [*dict.fromkeys(KILLS), *FREEZES, "frozen machine", "lease keeper", "server"]
_CREW = ["supervisor", "supervisor", "embedded", "client", "client"]
_PATIENCE = 2.0  # seconds for which a blow waits for work to go on, so that it lands on some

# A run that was stopped between adding a blocker and its Wait, and then retried, stays queued
# behind that blocker until a person dispatches it. That is the rule, and no fault.
_UNASKED_BLOCKERS = """SELECT blocker.id FROM giveway_tasks blocker
    JOIN giveway_relations ON needs_id = blocker.id
    JOIN giveway_runs run ON run.task_id = giveway_relations.task_id
    WHERE blocker.run_id IS NULL AND run.status = 'queued'"""


class Storm:
    def __init__(self, site, seed, cluster=None):
        """`cluster` is the PostgreSQL server of the site's database, if it has one."""
        self.site, self.cluster, self.seed = site, cluster, seed
        self.blows = Counter()
        self._chance = random.Random(seed)
        self._numbers = itertools.count()
        self._notes = site.write("notes", "")
        self._lease = float(site.env["GIVEWAY_LEASE"])
        site.write("flows.py", Path(__file__).with_name("work.py").read_text())
        _ = site.app.client.db
        self._crew = [(role, self._hire(role)) for role in _CREW]
        until(lambda: '"got"' in self._notes.read_text(), "the first step")

    @property
    def kills(self):
        return sum(self.blows[kind] for kind in {*KILLS, "lease keeper"})

    def choose(self, among=None):
        if among:
            return self._chance.choice(among)
        luck = self._chance.random()
        if luck < 0.02 and self.cluster:
            return "server"
        return self._chance.choice(FREEZES if luck < 0.1 else KILLS)

    def strike(self, kind):
        self._await_work()
        if kind == "server":
            self._note("cut off", self._everyone())
            self.cluster.crash()
            time.sleep(self._chance.choice([0, self._lease]))
            self.cluster.start()
            self._note("cut off", self._everyone())
        elif victims := self._find(kind.removeprefix("frozen ")):
            (self._freeze if kind.startswith("frozen") else self._kill)(victims)
        else:
            return
        self.blows[kind] += 1
        self._crew = [(r, self._hire(r) if p.poll() is not None else p) for r, p in self._crew]

    def heal(self):
        """Lets the work that is left come to its end, and answers the evidence."""
        self._kill([psutil.Process(p.pid) for role, p in self._crew if role == "client"])
        deadline = time.monotonic() + LIMIT
        while time.monotonic() < deadline:
            with suppress(giveway.StorageError), self.site.app.client.db.reading() as sql:
                if not sql.row("SELECT 1 FROM giveway_runs WHERE ended_at IS NULL"):
                    break
                for (task_id,) in sql.rows(_UNASKED_BLOCKERS):
                    self.site.app.tasks.get(task_id).dispatch()
            time.sleep(0.05)
        with self.site.app.client.db.reading() as sql:
            assert checking.problems(sql) == []
            return Evidence.gather(self._notes, sql)

    def tracebacks(self):
        logs = (log.read_text() for log in self.site.folder.glob("process-*.log"))
        return [text[text.index("Traceback") :] for text in logs if "Traceback" in text]

    def _hire(self, role):
        if role == "supervisor":
            return self.site.spawn("worker")
        return self.site.python("flows.py", role, f"{self.seed}-{next(self._numbers)}")

    def _await_work(self):
        size, deadline = self._notes.stat().st_size, time.monotonic() + _PATIENCE
        while self._notes.stat().st_size < size + 1000 and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(self._chance.random() / 5)

    def _find(self, kind):
        role = kind if kind in _CREW else "supervisor"
        found = [psutil.Process(process.pid) for r, process in self._crew if r == role]
        self._chance.shuffle(found)
        with suppress(psutil.Error):
            if kind == "scheduler":
                return [process for process in found if _listens(process)][:1]
            if kind == "lease keeper":
                family = _family(found[0])
                self._note("cut off", family)
                return [p for p in family if p.cmdline()[-1].endswith(".keeper")]
            if kind == "worker":
                children = [child for process in found for child in process.children()]
                last_words = self._notes.read_bytes()[-2000:]
                return sorted(children, key=lambda c: b": %d," % c.pid not in last_words)[:1]
            return _family(found[0]) if kind == "machine" else found[:1]
        return []

    def _everyone(self):
        return [member for _, p in self._crew for member in _family(psutil.Process(p.pid))]

    def _kill(self, victims):
        # First, so that none tidies up after another, or starts a child that the note misses.
        _signal(victims, signal.SIGSTOP)
        self._note("kill", [member for victim in victims for member in _family(victim)])
        _signal(victims, signal.SIGKILL)
        for _, process in self._crew:
            if process.pid in {victim.pid for victim in victims}:
                process.wait()

    def _freeze(self, victims):
        if self.cluster:
            self._note("cut off", victims)
        _signal(victims, signal.SIGSTOP)
        time.sleep(self._lease * 1.5 if self.cluster else 0.3)
        _signal(victims, signal.SIGCONT)

    def _note(self, kind, processes):
        with self._notes.open("a") as notes:
            notes.write(json.dumps({"is": kind, "pids": [p.pid for p in processes]}) + "\n")


def _family(process):
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def _listens(process):
    return any(str(sock.laddr).endswith(".sock") for sock in process.net_connections("unix"))


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)

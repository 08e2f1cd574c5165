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
from crash.processes import machine_of, processes_with, signal_all
from giveway.store import checking

RUNNERS = ["solo runner", "shared runner"]
KILLS = [
    *RUNNERS,
    "solo runner",
    "template",
    "watchdog",
    "supervisor",
    "scheduler",
    "embedded",
    "machine",
    "client",
]
FREEZES = [f"frozen {it}" for it in (*RUNNERS, "template", "supervisor", "scheduler", "client")]
BLOWS = [*dict.fromkeys(KILLS), *FREEZES, "frozen machine", "server"]
_CREW = ["supervisor", "supervisor", "embedded", "client", "client"]
_PATIENCE = 2.0  # seconds for which a blow waits for work to go on, so that it lands on some

# A run that was stopped between adding a blocker and its Wait, and then retried, stays queued
# behind that blocker until a person dispatches it. That is the rule, and no fault.
_UNASKED_BLOCKERS = """SELECT blocker.id FROM giveway_tasks blocker
    JOIN giveway_relations ON needs_id = blocker.id
    JOIN giveway_runs run ON run.task_id = giveway_relations.task_id
    WHERE blocker.run_id IS NULL AND run.status = 'queued'"""

# A client may have been killed before it sent its listener's signal.
_WAITING_LISTENER = """SELECT 1 FROM giveway_runs
    WHERE flow IN ('listener', 'async_listener') AND status = 'blocked'
    AND NOT EXISTS (SELECT 1 FROM giveway_signals WHERE taken_by IS NULL)"""


class Storm:
    def __init__(self, site, seed, cluster=None):
        """`cluster` is the PostgreSQL server of the site's database, if it has one."""
        self.site, self.cluster, self.seed = site, cluster, seed
        self.blows = Counter()
        self._chance = random.Random(seed)
        self._numbers = itertools.count()
        self._notes = site.write("notes", "")
        self._lease = float(site.env["GIVEWAY_LEASE"])
        self._victims = site.folder / "victims"
        self._victims.mkdir()
        self._store = site.folder / "files"
        site.env |= {"GIVEWAY_FLOWS": "work.py", "GIVEWAY_ARTIFACT_STORE": str(self._store)}
        for name in ("work.py", "client.py"):
            site.write(name, Path(__file__).with_name(name).read_text())
        _ = site.app.client.db
        self._crew = [(role, self._hire(role)) for role in _CREW]
        until(lambda: '"got"' in self._notes.read_text(), "the first step")

    @property
    def kills(self):
        return sum(self.blows[kind] for kind in set(KILLS))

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
            self._crash_the_server()
        elif not (victims := self._find(kind.removeprefix("frozen "))):
            return
        elif kind.startswith("frozen"):
            self._freeze(kind, victims)
        else:
            self._kill(kind, victims)
        self.blows[kind] += 1
        self._crew = [(r, self._hire(r) if p.poll() is not None else p) for r, p in self._crew]

    def heal(self):
        """Lets the work that is left come to its end, ends the crew, and answers the evidence."""
        self._kill("client", self._members("client"))
        deadline = time.monotonic() + LIMIT
        while time.monotonic() < deadline:
            with suppress(giveway.StorageError), self.site.app.client.db.reading() as sql:
                if not sql.row("SELECT 1 FROM giveway_runs WHERE ended_at IS NULL"):
                    break
                for (task_id,) in sql.rows(_UNASKED_BLOCKERS):
                    self.site.app.tasks.get(task_id).dispatch()
                if sql.row(_WAITING_LISTENER):
                    self.site.app.signal("work", name := f"last-{next(self._numbers)}", name)
                    self._note("sent", [], signal=name)
            time.sleep(0.05)
        self._dismiss_the_crew()
        with self.site.app.client.db.reading() as sql:
            assert checking.problems(sql) == []
            return Evidence.gather(self._notes, sql, self._store)

    def tracebacks(self):
        logs = (log.read_text() for log in self.site.folder.glob("process-*.log"))
        return [text[text.index("Traceback") :] for text in logs if "Traceback" in text]

    def _hire(self, role):
        if role == "supervisor":
            return self.site.spawn("worker")
        if role == "embedded":
            return self.site.python("work.py")
        return self.site.python("client.py", f"{self.seed}-{next(self._numbers)}")

    def _dismiss_the_crew(self):
        signal_all(self._members("supervisor") + self._members("embedded"), signal.SIGTERM)
        deadline = time.monotonic() + LIMIT
        while (left := processes_with("GIVEWAY_DB", self.site.db)) and time.monotonic() < deadline:
            time.sleep(0.05)
        for process in left:
            with suppress(psutil.Error):
                self._note("left behind", [process], command=process.cmdline())
                process.kill()

    def _await_work(self):
        size, deadline = self._notes.stat().st_size, time.monotonic() + _PATIENCE
        while self._notes.stat().st_size < size + 1000 and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(self._chance.random() / 5)

    def _members(self, role):
        return [psutil.Process(p.pid) for r, p in self._crew if r == role and p.poll() is None]

    def _find(self, kind):
        found = self._members(kind if kind in _CREW else "supervisor")
        self._chance.shuffle(found)
        with suppress(psutil.Error):
            if kind == "scheduler":
                return [process for process in found if _listens(process)][:1]
            if kind in ("template", "watchdog"):
                children = [child for process in found for child in process.children()]
                return [it for it in children if any(w.endswith(kind) for w in it.cmdline())][:1]
            if kind in RUNNERS:
                return self._latest_runner(kind)
            return machine_of(found[0]) if kind == "machine" and found else found[:1]
        return []

    def _latest_runner(self, kind):
        """The one of that kind that has last begun a step, and so is likely to hold a run."""
        living = {it.pid: it for it in processes_with("GIVEWAY_DB", self.site.db)}
        notes = map(json.loads, reversed(self._notes.read_bytes()[-200_000:].split(b"\n")[1:-1]))
        pids = (note["runner"] for note in notes if note.get("in") == kind)
        return [living[pid] for pid in pids if pid in living][:1]

    def _crash_the_server(self):
        self._note_outage()
        self.cluster.crash()
        time.sleep(self._chance.choice([0, self._lease]))
        self.cluster.start()

    def _note_outage(self):
        self._note("cut off", self._members("supervisor") + self._members("embedded"))
        # Nothing can end the steps that are threads of an embedded worker.
        self._note("unguarded", self._members("embedded"))

    def _kill(self, kind, victims):
        self._mark(victims)
        # First, so that none tidies up after another, or starts a child that the note misses.
        signal_all(victims, signal.SIGSTOP)
        while kind == "machine" and (late := set(machine_of(victims[0])) - set(victims)):
            signal_all(late, signal.SIGSTOP)
            victims += late
        self._note("kill", victims, blow=kind)
        signal_all(victims, signal.SIGKILL)
        for _, process in self._crew:
            if process.pid in {victim.pid for victim in victims}:
                process.wait()

    def _freeze(self, kind, victims):
        if self.cluster:
            self._note("cut off", victims, blow=kind)
            if kind == "frozen machine":  # its watchdog is frozen too
                self._note("unguarded", victims)
        self._mark(victims)
        signal_all(victims, signal.SIGSTOP)
        time.sleep(self._lease * 1.5 if self.cluster else 0.3)
        signal_all(victims, signal.SIGCONT)
        for victim in victims:
            (self._victims / str(victim.pid)).unlink()

    def _mark(self, victims):
        """Makes their steps go on until they are ended. A rest lets more of them begin."""
        for victim in victims:
            (self._victims / str(victim.pid)).touch()
        time.sleep(self._chance.choice([0, 0.05]))

    def _note(self, kind, processes, **facts):
        note = {"is": kind, "pids": [p.pid for p in processes], "at": time.time(), **facts}
        with self._notes.open("a") as notes:
            notes.write(json.dumps(note) + "\n")


def _listens(process):
    return any(str(sock.laddr).endswith(".sock") for sock in process.net_connections("unix"))

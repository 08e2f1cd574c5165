"""Holds what the steps and clients noted, and what the database says, against the promises."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

SLOTS = {"one": 1, "three": 3}  # and 1 for each key
_BRANCHES = {"forked": 2}
_LIFE = {  # what an event may follow: whether the run is live, and whether it executes afterwards
    "queued": (False, False),
    "dequeued": (True, True),
    "resumed": (True, True),
    "blocked": (True, False),
    "needs_you": (True, False),
    "worker_lost": (True, False),
    "attempt_failed": (True, False),
    "run_ended": (True, False),
}


@dataclass
class Evidence:
    notes: list[dict]  # in the order in which they were written
    runs: dict[int, dict]
    events: list[dict]
    recorded: list[tuple[int, str]]  # each done step's run and nonce

    @classmethod
    def gather(cls, notes_file, sql):
        names = ["id", "flow", "queue", "run_key", "status", "params", "result", "error"]
        rows = sql.rows(f"SELECT {', '.join(names)} FROM giveway_runs")
        runs = {row[0]: dict(zip(names, row, strict=True)) for row in rows}
        for run in runs.values():
            run["token"] = json.loads(run["params"])["token"]
        events = sql.rows("SELECT seq, run_id, kind, data FROM giveway_events ORDER BY seq")
        steps = "SELECT run_id, value FROM giveway_outcomes WHERE kind = 'step' AND status = 'done'"
        return cls(
            [json.loads(line) for line in notes_file.read_text().splitlines()],
            runs,
            [{"seq": s, "run": r, "kind": k, **json.loads(data)} for s, r, k, data in events],
            [(run, json.loads(value)) for run, value in sql.rows(steps)],
        )

    def noted(self, kind):
        return [note for note in self.notes if note["is"] == kind]

    def pids(self, kind):
        return {pid for note in self.noted(kind) for pid in note["pids"]}

    def losses(self):
        lost = (event for event in self.events if event["kind"] == "worker_lost")
        return {(event["run"], int(event["worker"].split("-")[-2])) for event in lost}

    def gates(self, run_id):
        run = self.runs[run_id]
        keys = [] if run["run_key"] is None else [(f"key {run['run_key']}", 1)]
        return [(f"queue {run['queue']}", SLOTS[run["queue"]]), *keys]


def violations(evidence):
    checks = (_starts, _steps, _slots_by_notes, _events, _ends)
    return [found for check in checks for found in check(evidence)]


def overtaken(evidence):
    """The nonces of steps that were in flight on a worker that lived on without its lease."""
    cut_off, losses = evidence.pids("cut off"), evidence.losses()
    recorded = {nonce for _, nonce in evidence.recorded}
    return {
        note["nonce"]
        for note in evidence.noted("begin")
        if note["pid"] in cut_off
        and (note["run"], note["pid"]) in losses
        and note["nonce"] not in recorded
    }


def _starts(evidence):
    for note in evidence.noted("acknowledged"):
        if evidence.runs.get(note["run"], {}).get("token") != note["token"]:
            yield f"lost: the start of {note['token']}, acknowledged as run {note['run']}"
    for token, count in Counter(run["token"] for run in evidence.runs.values()).items():
        if count > 1:
            yield f"doubled: {token} has {count} runs"


def _steps(evidence):
    recorded, excused = set(evidence.recorded), overtaken(evidence)
    settled, unrecorded = set(), Counter()
    for note in evidence.notes:
        step = note.get("run"), note.get("step")
        if note["is"] == "got" and (note["run"], note["nonce"]) not in recorded:
            yield f"forgotten: step {step} gave a result that is not the stored one"
        elif note["is"] == "begin":
            if step in settled and note["nonce"] not in excused:
                yield f"repeated: step {step} began after the execution that was recorded"
            if (note["run"], note["nonce"]) in recorded:
                settled.add(step)
            else:
                unrecorded[note["run"], note["epoch"]] += 1
    for (run, epoch), count in unrecorded.items():
        if run in evidence.runs and count > _BRANCHES.get(evidence.runs[run]["flow"], 1):
            yield f"unfenced: run {run} began {count} steps in epoch {epoch} that were not recorded"
    counts = Counter(run for run, _ in evidence.recorded)
    for run in evidence.runs.values():
        if run["status"] == "done" and counts[run["id"]] != 2:
            yield f"miscounted: run {run['id']} is done with {counts[run['id']]} of 2 steps"


def _slots_by_notes(evidence):
    """A step that never noted its end counts until its worker was about to be killed."""
    ended, excused = {note["nonce"] for note in evidence.noted("end")}, overtaken(evidence)
    doomed = {
        pid: at for at, n in enumerate(evidence.notes) if n["is"] == "kill" for pid in n["pids"]
    }
    inside = {}
    for at, note in enumerate(evidence.notes):
        if note["is"] == "end":
            inside.pop(note["nonce"], None)
        elif note["is"] == "kill":
            for nonce, step in list(inside.items()):
                if step["pid"] in note["pids"] and nonce not in ended:
                    del inside[nonce]
        elif (
            note["is"] == "begin" and note["nonce"] not in excused and note["run"] in evidence.runs
        ):
            inside[note["nonce"]] = note
            executions = {(step["run"], step["epoch"]) for step in inside.values()}
            yield from _crowding(evidence, [run for run, _ in executions], f"at note {at}")
            # A stop kills a script, and no note says when.
            may_be_killed = note["step"] == "b" and evidence.runs[note["run"]]["flow"] == "napper"
            if note["nonce"] not in ended and (may_be_killed or doomed.get(note["pid"], 0) < at):
                del inside[note["nonce"]]


def _crowding(evidence, executing, when):
    for (gate, slots), count in Counter(
        g for run in executing for g in evidence.gates(run)
    ).items():
        if count > slots:
            yield f"crowded: {gate} executes {count} of the runs {sorted(executing)} {when}"
    if len(set(executing)) < len(executing):
        yield f"twice at once: one of the runs {sorted(executing)} {when}"


def _events(evidence):
    if [event["seq"] for event in evidence.events] != list(range(1, len(evidence.events) + 1)):
        yield "gap: the events are not numbered one by one"
    live, executing = defaultdict(bool), set()
    for event in evidence.events:
        run, kind = event["run"], event["kind"]
        if kind not in _LIFE or run not in evidence.runs:
            continue
        was_live, executes = _LIFE[kind]
        if live[run] != was_live:
            yield f"disordered: event {event['seq']}, {kind}, of run {run}"
        live[run] = kind != "run_ended"
        if executes:
            executing.add(run)
            yield from _crowding(evidence, list(executing), f"at event {event['seq']}")
        else:
            executing.discard(run)
    for run, pid in evidence.losses():
        if pid not in evidence.pids("kill") | evidence.pids("cut off"):
            yield f"robbed: run {run} was taken from process {pid}, to which nothing was done"


def _ends(evidence):
    stops = {evidence.runs.get(note["run"], {}).get("token") for note in evidence.noted("stop")}
    deaths = [run for run in evidence.runs.values() if "Its worker died" in (run["error"] or "")]
    unlucky = {run["token"].partition(".")[0] for run in deaths}
    for run in evidence.runs.values():
        status, family = run["status"], run["token"].partition(".")[0]
        if status not in ("done", "failed", "stopped"):
            yield f"stuck: run {run['id']} is {status}"
        elif status == "done" and json.loads(run["result"]) != run["token"]:
            yield f"wrong: run {run['id']} has the result {run['result']}"
        elif status != "done" and family not in unlucky | (stops if status == "stopped" else set()):
            yield f"spoilt: run {run['id']} is {status} for no cause: {run['error']}"

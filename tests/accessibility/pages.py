"""Servers with no data and with awkward data, and the pages to look at on each."""

import hashlib
import json
import os
from argparse import Namespace
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from support.server import Server
from support.site import Site

from accessibility import flows
from accessibility.flows import SOLID, SPACED
from benchmarks import page_data
from benchmarks import pages as benchmark
from benchmarks.rig import ROOT

SECTIONS = "queues flows runs tasks workers schedules signals state subscribers"
SIZES = Namespace(history=8_000, queued=1_000, children=200)
DIFF_HASH = hashlib.sha256(flows.DIFF.encode()).hexdigest()
PROJECT = "/projects/default"
STEPS = [
    {"name": SOLID[:60], "run": f"echo {SOLID}", "cleanup": "true"},
    {"name": "shops", "for_each": [SOLID, SPACED, "acme"], "run": "true"},
    {"name": "flaky", "run": "exit 1", "retries": 1, "backoff": "1h", "after": [SOLID[:60]]},
    {"name": "skipped", "run": "true", "if": "1 == 2", "after": [SOLID[:60]]},
    {
        "name": "work",
        "after": ["shops"],
        "repeat": {"max": 3, "until": "steps.review.choice == 'approve'"},
        "steps": [
            {"name": "lint", "run": "exit 1", "continue_on_error": True},
            {"name": "review", "ask": SPACED, "choices": ["approve", "changes"], "comment": True},
        ],
    },
    {"name": "merge", "run": "true"},
]


@contextmanager
def _site(folder):
    folder.mkdir()
    with closing(Site(folder, str(folder / "giveway.db"))) as site:
        yield site


@contextmanager
def empty(folder):
    """Yield a server and its pages' paths by name."""
    with _site(folder) as site:
        site.write("flows.py", "import giveway\napp = giveway.App()")
        yield Server(site), {name: f"/{name}" for name in [*SECTIONS.split(), "schedules/new"]}


@contextmanager
def full(folder):
    """Yield a server and its pages' paths by name."""
    with _site(folder) as site:
        app = benchmark.make_app(site.db)
        with closing(app.declared_client()) as client:
            with client.db.writing() as sql:
                hub = benchmark.fill(sql, SIZES)
                page_data.fill(sql, SIZES)
            site.env["PYTHONPATH"] = os.pathsep.join([site.env.get("PYTHONPATH", ""), str(ROOT)])
            site.write("flows.py", Path(flows.__file__).read_text())
            (folder / "flows").mkdir()
            site.write("flows/release.yaml", json.dumps({"queue": "releases", "steps": STEPS}))
            server = Server(site)
            paths = {name: f"/{name}" for name in SECTIONS.split()}
            paths |= _runs(server.api) | _tasks(server.api) | _lists(server)
            paths |= {"a large plan": "/tasks/1", "many blockers": f"/tasks/{hub}"}
            paths |= {"a parent": "/runs/1?attempt=1", "a long line": "/queues?name=queue0"}
            paths |= {"not found": f"/runs/{10**9}", "a bad filter": f"/runs?since={SOLID}"}
            paths = page_data.pages(app, SIZES) | paths
            # This diff has too many lines for axe-core. The run that asks has a short one.
            del paths["a question with a diff"]
            yield server, paths
            (folder / "released").touch()


def _runs(api):
    def start(then, status, text=None):
        params = {"then": then, "text": text or f"{then}_{SOLID}"[:200]}
        run_id = api.start(SOLID, params, labels={SOLID[:60]: SPACED, "shop": "acme"})
        return api.reaches(run_id, status)["id"]

    runs = {"done": start("end", "done"), "failed": start("fail", "failed")}
    runs |= {"stopped": start("listen", "blocked", "a"), "stopping": start("work", "running", "b")}
    runs |= {"asking": start("ask", "needs_you"), "lending": start("lend", "blocked")}
    runs |= {"listening": start("listen", "blocked"), "running": start("work", "running", SPACED)}
    runs |= {"queued": api.start(SOLID, {"then": "end", "text": SPACED})}
    for name in ("stopped", "stopping"):
        api.ok("POST", f"/runs/{runs[name]}/stop")
    runs["YAML"] = api.reaches(api.start("release"), "needs_you")["id"]
    ids = {flow["name"]: flow["id"] for flow in api.ok("GET", "/flows")["items"]}
    return {f"a run, {name}": f"/runs/{run_id}" for name, run_id in runs.items()} | {
        "a flow": f"/flows/{ids[SOLID]}",
        "a flow's errors": f"/flows/{ids[SOLID]}/errors",
        "a YAML flow": f"/flows/{ids['release']}",
        "a flow's new schedule": f"/schedules/new?flow={ids[SOLID]}",
        "a diff": f"/runs/{runs['asking']}/files/{DIFF_HASH}?name={SOLID}.diff",
        "a queue of loans": f"/queues?name={SOLID}",
        "found runs": f"/runs?flow={SOLID}",
    }


def _tasks(api):
    def add(title, **fields):
        fields |= {"title": title, "labels": {SOLID[:60]: SPACED, "backend": ""}}
        return api.ok("POST", f"{PROJECT}/tasks", fields)["id"]

    blockers = [add(SPACED, flow="question", priority=2), add(SOLID, flow="flow0"), add(SPACED)]
    task = add(SOLID, key=SOLID, description=f"{SOLID}\n\n{SPACED}", blocked_by=blockers)
    add(SPACED, parent=task, flow=SPACED)
    for blocker in blockers[:2]:
        api.ok("POST", f"/tasks/{blocker}/dispatch")
    api.ok("POST", f"/tasks/{blockers[2]}/cancel")
    api.ok("POST", f"/tasks/{task}/comments", {"text": f"{SOLID}\n{SPACED}"})
    return {"a task": f"/tasks/{task}", "ready tasks": "/tasks?column=ready"}


def _lists(server):
    for name in (SOLID, SPACED):
        schedule = {"flow": SOLID, "cron": "@yearly", "params": {"then": "end"}}
        server.api.ok("PUT", f"{PROJECT}/schedules/{name}", schedule)
        server.api.ok("POST", f"{PROJECT}/signals", {"name": name.upper(), "value": name})
        server.site.app.state.set(name, {name: name})
    return {
        "a long schedule": "/schedule?" + urlencode({"name": SOLID}),
        "a long value": "/state/value?" + urlencode({"name": SOLID}),
    }

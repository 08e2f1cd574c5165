"""How long each web page takes over a large history: `python -m benchmarks.pages`.

The history, the backlog and the board are written in bulk. The server and its worker are real, and
so are the runs that hold the slots and the parent whose children are in line.
"""

import argparse
import http.client
import os
import statistics
import subprocess
import sys
import time
from contextlib import closing, contextmanager, nullcontext
from urllib.parse import urlsplit

import giveway
from benchmarks import driving as d
from benchmarks import page_data, postgres
from benchmarks.rig import ROOT
from benchmarks.tally import Row, Tally, table
from giveway.operations import users
from giveway.operations.views import flows

FLOWS, QUEUES = 40, 20
BACKLOGGED = 3  # flows, which share the first queue
DAY = 86_400

_COLUMNS = (
    "id, project, flow, queue, status, priority, position, attempt, epoch, lent_by, parent_id, "
    "created_at, updated_at, began_at, ended_at, queued_by_text, terms, standing, params, error"
)


def make_app(db=None):
    app = giveway.App(db)

    def rest(order: int = 0):
        giveway.sleep(DAY)

    for number in range(FLOWS):
        app.flow(name=f"flow{number}", queue=f"queue{number % QUEUES}")(rest)
    child = app.flow(name="child", queue="family")(rest)

    @app.flow(queue="family")
    def parent(count: int):
        giveway.gather(child.start_many({"order": order} for order in range(count)))

    @app.flow(slots=20)
    def question():
        giveway.ask("Go on?")

    page_data.add_flows(app)
    return app


app = make_app()


def _run(run_id, flow, queue, status, created, began=None, ended=None, parent=None):
    error = "ValueError: no such order" if status == "failed" else None
    fixed = (run_id, "default", flow, queue, status, 0, run_id, 1, 0, parent, parent)
    times = (created, ended or created, began, ended)
    return (*fixed, *times, "benchmark", "{}", "{}", f'{{"order":{run_id}}}', error)


def _runs(options, now):
    """A finished family, a week of history in which one run in a thousand failed, the backlog."""
    start, children = now - 8 * DAY, options.children
    yield _run(1, "parent", "family", "done", start, start, start + children + 2)
    for n in range(1, children + 1):
        yield _run(1 + n, "child", "family", "done", start, start + n, start + n + 1, parent=1)
    first = children + 2
    for n in range(options.history):
        at, flow = now - 7 * DAY * (1 - n / options.history), n % FLOWS
        status = "failed" if n % 1000 == 7 else "done"
        yield _run(first + n, f"flow{flow}", f"queue{flow % QUEUES}", status, at, at, at + 0.1)
    for n in range(options.queued):
        yield _run(first + options.history + n, f"flow{n % BACKLOGGED}", "queue0", "queued", now)


def _events(start, children):
    yield from ((start, 1, kind) for kind in ("queued", "dequeued", "blocked"))
    for n in range(1, children + 1):
        yield from ((start, 1 + n, "queued"), (start + n, 1 + n, "dequeued"))
        yield start + n + 1, 1 + n, "run_ended"
    yield from ((start + children + 1, 1, "resumed"), (start + children + 2, 1, "run_ended"))


def fill(sql, options):
    now, children, tasks = time.time(), options.children, options.history // 10 + options.children
    sql.run_many(
        f"INSERT INTO giveway_runs ({_COLUMNS}) VALUES ({', '.join('?' * 20)})", _runs(options, now)
    )
    sql.run_many(
        """INSERT INTO giveway_events (seq, at, run_id, kind, data)
        VALUES (?, ?, ?, ?, '{"status":"done"}')""",
        ((seq, *event) for seq, event in enumerate(_events(now - 8 * DAY, children), 1)),
    )
    sql.run_many(
        "INSERT INTO giveway_logs VALUES (1, 1, ?, ?, 'load', 'stdout', ?)",
        ((n, now, f"row {n} is loaded") for n in range(1, 10 * children)),
    )
    # Task 1 is a plan with the next ones as its steps, and they all block the last task.
    steps = range(2, children + 2)
    sql.run_many(
        """INSERT INTO giveway_tasks (id, project, title, params, parent_id, created_at, done_at)
        VALUES (?, 'default', ?, '{}', ?, ?, ?)""",
        (
            (
                n,
                f"Task {n}",
                1 if n in steps else None,
                now,
                now if steps.stop <= n <= tasks else None,
            )
            for n in range(1, tasks + 3)
        ),
    )
    sql.run(
        """UPDATE giveway_tasks SET task_key = 'key-' || id, priority = id / 5000,
        labels = '{"area": "a' || (id / 1000) || '"}', params = '{"order":' || id || '}'"""
    )
    sql.run_many(
        "INSERT INTO giveway_descriptions VALUES (?, ?)",
        ((n, f"What task {n} is about. " * 10) for n in range(1, tasks, 3)),
    )
    sql.run_many(
        "INSERT INTO giveway_comments VALUES (1, ?, ?, 'benchmark', NULL, 'So far, so good.')",
        ((n, now) for n in range(1, children)),
    )
    sql.reset_sequences()
    edges = ((tasks + 2, step) for step in steps)
    sql.run_many("INSERT INTO giveway_relations VALUES (?, ?, 'blocks')", edges)
    return tasks + 2


@contextmanager
def serving(db, flows):
    """The server's process id and address."""
    command = ["-m", "giveway", "serve", "--port", "0", "--flows", flows]
    env = {**os.environ, "GIVEWAY_DB": db}
    with subprocess.Popen(
        [sys.executable, *command], cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            if not (greeting := server.stdout.readline()):
                raise d.Failed("The server did not start.")
            yield server.pid, urlsplit(greeting.split()[-1]).netloc
        finally:
            d.kill_family(server.pid)


def pages(site, options, hub):
    """Starts the live runs, and answers each page's name and path."""
    client, last_queued = site.client, options.children + 1 + options.history + options.queued
    for number in range(1, QUEUES):
        site.flows[f"flow{QUEUES + number}"].start_many([{}] * 10)
    asking = site.flows["question"].start_many([{}] * 20)
    parent = site.flows["parent"].start(options.children)
    d.until(lambda: (parent.status, asking[-1].status) == ("blocked", "needs_you"))
    with client.reading() as sql:
        backlogged = flows.get(sql, "default", "flow0")["id"]
    return {
        "queues": "/",
        "the backlog's queue": "/queues?name=queue0",
        "the end of its line": f"/queues?name=queue0&cursor={max(options.queued - 50, 0)}",
        "flows": "/flows",
        "a backlogged flow": f"/flows/{backlogged}",
        "runs": "/runs",
        "runs, far back": f"/runs?cursor={options.history // 2}",
        "runs in the backlog": "/runs?queue=queue0",
        **{f"runs, {status}": f"/runs?status={status}" for status in giveway.Status},
        "runs of a backlogged flow, done": "/runs?flow=flow0&status=done",
        "runs of a queue, done": "/runs?queue=queue5&status=done",
        "runs of a queue, done long ago": "/runs?queue=family&status=done",
        "runs of no such queue": "/runs?queue=none",
        "children, failed": f"/runs?parent_id={parent.id}&status=failed",
        "the last run in line": f"/runs/{last_queued}",
        "a parent, lending": f"/runs/{parent.id}",
        "a parent, done": "/runs/1?attempt=1",
        "workers": "/workers",
        "tasks": "/tasks",
        "tasks of a project": "/tasks?project=default",
        "tasks with a label": "/tasks?label=area=a1",
        "tasks with a label of long ago": "/tasks?label=area=a11",
        "tasks with a key": "/tasks?key=key-7",
        "tasks with a rare text": "/tasks?search=none",
        "tasks with a common text": "/tasks?search=task",
        "ready tasks": "/tasks?column=ready",
        "tasks to do, far back": f"/tasks?column=to_do&cursor={options.children}",
        "done tasks, far back": f"/tasks?column=done&cursor={options.history // 20}",
        "cancelled tasks": "/tasks?column=cancelled",
        "a large plan": "/tasks/1",
        "a task with many blockers": f"/tasks/{hub}",
    }


@contextmanager
def served(options, fill_more=None):
    """The app, a task with many blockers, and the server's address."""
    with d.scratch(options.db) as (folder, url):
        site = make_app(url or folder / "giveway.db")
        with closing(site.declared_client()) as client:
            with client.db.writing() as sql:
                hub = fill(sql, options)
                if fill_more:
                    fill_more(sql, options)
                if url:
                    sql.run("ANALYZE")  # as PostgreSQL would have while the history grew
            with serving(site.db, "benchmarks.pages:app") as (_, address):
                yield site, hub, address


def measure(options):
    tally = Tally()
    with (
        page_data.file_store(),
        served(options, page_data.fill) as (site, hub, address),
        closing(connect(address)) as browser,
    ):
        paths = page_data.pages(site, options) | pages(site, options, hub)
        link = urlsplit(users.new_link(site.client, users.FIRST_ADMIN)["url"])
        cookie = _get(browser, f"{link.path}?{link.query}", "", 303).getheader("set-cookie")
        for name, path in paths.items():
            _get(browser, path, cookie)  # its template is compiled on first use
            took = []
            for _ in range(options.requests):
                started = time.perf_counter()
                _get(browser, path, cookie)
                took.append(time.perf_counter() - started)
            tally.add(Row(name, "ms", under=100), 1e3 * statistics.median(took))
    return tally.results()


def connect(address):
    return http.client.HTTPConnection(address, timeout=d.LIMIT)


def _get(browser, path, cookie, status=200):
    browser.request("GET", path, headers={"Cookie": cookie.partition(";")[0]})
    answer = browser.getresponse()
    answer.read()
    d.verify(f"status of {path}", answer.status, status)
    return answer


@contextmanager
def arguments(program, description, requests):
    """With the PostgreSQL cluster that they ask for."""
    parser = argparse.ArgumentParser(program, description=description)
    for name, default in (("history", 1_000_000), ("queued", 100_000), ("children", 10_000)):
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help="runs")
    parser.add_argument("--requests", type=int, default=requests, metavar="N", help="for each")
    parser.add_argument("--db", default="sqlite", help="sqlite (default), postgres, or a URL")
    options = parser.parse_args()
    if min(options.history, options.queued, options.children, options.requests) < 1:
        parser.error("every size must be at least 1")
    with postgres.cluster() if options.db == "postgres" else nullcontext() as cluster:
        options.db = cluster.url() if cluster else options.db
        yield options


def main():
    with arguments("python -m benchmarks.pages", __doc__, requests=15) as options:
        results = measure(options)
    print(table(results))
    return any(result["verdict"] == "missed" for result in results)


if __name__ == "__main__":
    sys.exit(main())

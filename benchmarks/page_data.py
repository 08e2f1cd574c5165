"""The schedules, signals, state, files and attempts that `benchmarks.pages` adds to its history."""

import os
import tempfile
import time
from contextlib import contextmanager
from unittest import mock

import msgspec

import giveway
from benchmarks import driving as d
from giveway.operations.views import flow_history, flows
from giveway.yaml_flows.definition import Definition, Kind, StepDefinition

FAILING = "flow7"  # All the history's failures are its runs.
TICKING = 5  # schedules, which share that flow's runs as their hourly ticks
HOUR = 3600


def add_flows(app):
    @app.step
    def edit():
        hunk = "@@ -1,3 +1,3 @@\n import os\n-retries = 1\n+retries = 2\n import sys\n"
        giveway.current().attach((hunk * 6_000).encode(), "change.diff")
        for number in range(60):
            giveway.current().attach(b"passed", f"reports/{number}.txt")

    @app.flow
    def review():
        edit()
        giveway.ask("Merge it?")

    @app.flow(slots=8)
    def listener(job: int):
        giveway.wait_for(f"export/{job}", int, release=True)


@contextmanager
def file_store():
    """PostgreSQL has none of its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, GIVEWAY_ARTIFACT_STORE=folder),
    ):
        yield


def _long_run(options):
    return options.children + 2


def fill(sql, options):
    now, many = time.time(), max(options.history // 10, 1)
    _fill_schedules(sql, options, now)
    _fill_attempts(sql, options, now)
    _fill_graphs(sql, options, now)
    # The newer half is taken, and so lies in the way of a search for the others.
    sql.run_many(
        """INSERT INTO giveway_signals
        (id, project, name, sent_by, sent_at, expires_at, taken_by, problem, value)
        VALUES (?, 'default', ?, 'benchmark', ?, ?, ?, ?, '{"rows":1}')""",
        (
            (n, f"early/{n}", now, now + 24 * HOUR, 1 if n > many else None, problem)
            for n in range(1, 2 * many + 1)
            for problem in [None if n % 100 else "not an integer"]
        ),
    )
    sql.run_many(
        "INSERT INTO giveway_state VALUES ('default', ?, 'json', ?, 'benchmark', ?)",
        ((f"cursor/{n}", now, str(n)) for n in range(many)),
    )
    # No code declares this subscriber, so the whole event log is ahead of it.
    sql.run(
        "INSERT INTO giveway_subscribers (name, delivered) VALUES ('default/gone/run_ended', 0)"
    )
    sql.run_many(
        "INSERT INTO giveway_failed_deliveries VALUES ('default/gone/run_ended', ?, ?, ?, 0)",
        ((3 * n + 3, now, "OSError: down\n\n" + "x" * 2_000) for n in range(1, options.children)),
    )


def _fill_schedules(sql, options, now):
    hour = now // HOUR * HOUR
    lines = {f"hourly{n}": "0 * * * *" for n in range(TICKING)}
    lines |= {f"shop{n}": "0 0 29 2 *" for n in range(options.children // 5)}
    sql.run_many(
        """INSERT INTO giveway_schedules
        (id, name, project, flow, cron, tz, params, next_at, in_code, ticking_since)
        VALUES (?, ?, 'default', ?, ?, 'UTC', '{}', ?, 0, 1)""",
        (
            (name, name, FAILING, line, hour + (1 if name < "shop" else 1000) * HOUR)
            for name, line in lines.items()
        ),
    )
    ids = sql.rows("SELECT id FROM giveway_runs WHERE flow = ? ORDER BY id DESC", (FAILING,))
    sql.run_many(
        "INSERT INTO giveway_ticks VALUES ('default', ?, ?, ?)",
        ((f"hourly{n % TICKING}", hour - n // TICKING * HOUR, it) for n, (it,) in enumerate(ids)),
    )


def _fill_attempts(sql, options, now):
    """The finished parent has been retried, and another run very often, with many steps."""
    statement = """INSERT INTO giveway_attempts
        (run_id, number, status, began_at, ended_at, error, retry_kind, retried_at, last_event)
        VALUES (?, ?, 'failed', ?, ?, 'ValueError: no such order', 'retry', ?, ?)"""
    [(began, ended)] = sql.rows("SELECT began_at, ended_at FROM giveway_runs WHERE id = 1")
    sql.run(statement, (1, 1, began, ended, ended, 3 * options.children + 5))
    run_id, start = _long_run(options), now - 7 * 24 * HOUR
    sql.run_many(statement, ((run_id, n, start, start, start, 0) for n in range(1, 1000)))
    sql.run_many(
        "INSERT INTO giveway_outcomes VALUES (?, ?, ?, 'step', '', 'done', 1, ?, ?, '1')",
        ((run_id, n, f"load#{n}", start + n, start + n + 0.5) for n in range(1, options.children)),
    )


def _fill_graphs(sql, options, now):
    """Two of the finished children are YAML runs: one of a long loop, and one of many steps."""
    items = [f"shop{n}" for n in range(options.children)]
    loop = [StepDefinition(Kind.RUN, "load", "./load.sh", for_each="${{ params.shops }}")]
    series = [StepDefinition(Kind.RUN, f"step-{n}", "./step.sh") for n in range(300)]
    for run_id, steps, paths in (
        (2, loop, [f"load[{n}:{item}]" for n, item in enumerate(items, 1)]),
        (options.children + 1, series, [step.name for step in series]),
    ):
        begun = {"definition": Definition("/", steps, uses_paths=True), "params": {"shops": items}}
        values = {"(definition)": msgspec.json.encode(begun).decode()} | dict.fromkeys(paths, "1")
        sql.run_many(
            """INSERT INTO giveway_outcomes VALUES (?, ?, ?, 'step', '', 'done', 1, ?, ?, ?)
            ON CONFLICT DO NOTHING""",
            ((run_id, n, f"{it}#1", now, now, values[it]) for n, it in enumerate(values, 1)),
        )


def pages(site, options):
    """Starts the runs that wait, and answers each page's name and path."""
    asking = site.flows["review"].start()
    jobs = range(options.children // 10 + 1)
    waiting = site.flows["listener"].start_many({"job": job} for job in jobs)
    d.until(lambda: (asking.status, waiting[-1].status) == ("needs_you", "blocked"))
    with site.client.reading() as sql:
        failing = flows.get(sql, "default", FAILING)["id"]
        kinds = flow_history.FlowHistory(sql, "default", FAILING).error_kinds()
    diff = f"/runs/{asking.id}/files/{asking.file('change.diff').sha256}?name=change.diff"
    return {
        "a flow with errors and schedules": f"/flows/{failing}",
        "the runs of an error": f"/flows/{failing}/errors?kind={kinds[0].id if kinds else ''}",
        "a run of many attempts and steps": f"/runs/{_long_run(options)}",
        "the graph of a long loop": "/runs/2",
        "the graph of 300 steps": f"/runs/{options.children + 1}",
        "a question with a diff": f"/runs/{asking.id}",
        "a run's files": f"/runs/{asking.id}/files",
        "a diff": diff,
        "a run that waits for a signal": f"/runs/{waiting[-1].id}",
        "schedules": "/schedules",
        "a schedule": "/schedule?name=hourly0",
        "a new schedule": "/schedules/new",
        "signals": "/signals",
        "signals of one name": f"/signals?name=export/{jobs[-1]}",
        "state": "/state",
        "state, of no such prefix": "/state?prefix=none",
        "a value of the state": "/state/value?name=cursor/0",
        "subscribers": "/subscribers",
        "a subscriber's failed events": "/subscribers?name=gone/run_ended",
    }

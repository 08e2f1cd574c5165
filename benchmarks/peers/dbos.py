"""DBOS, with a queue that polls every 5 ms and, on SQLite, a file switched to WAL.

In drain, bulk and steps a client starts runs for another process. Elsewhere one process does both,
which lets it wake its own queue.
"""

import logging
import os
import sqlite3
import threading
from contextlib import ExitStack, closing

import sqlalchemy
from dbos import DBOS, DBOSClient

from benchmarks import driving as d

THROUGHPUT = ["drain", "bulk", "steps"]
WORKLOADS = [*THROUGHPUT, "fanout", "latency", "handoff", "nested1", "nested4", "idle"]

gate = threading.Event()


@DBOS.step()
def step(i):
    return i


@DBOS.workflow(name="noop")
def noop(i):
    return i


@DBOS.workflow(name="three_steps")
def three_steps(i):
    return step(step(step(i)))


@DBOS.workflow()
def stamp():
    return d.now()


@DBOS.workflow()
def hold():
    gate.wait()


@DBOS.workflow()
def parent(children):
    handles = [DBOS.enqueue_workflow("q", noop, i) for i in range(children)]
    return sum(handle.get_result(polling_interval_sec=0.05) for handle in handles)


def launch(url, slots):
    config = {
        "name": "bench",
        "system_database_url": url,
        "log_level": "ERROR",
        "enable_otlp": False,
        "application_version": "1",
    }
    DBOS(config=config)
    DBOS.launch()
    DBOS.register_queue("q", polling_interval_sec=0.005, worker_concurrency=slots)
    DBOS.enqueue_workflow("q", noop, 0).get_result(polling_interval_sec=0.01)


def serve(url, slots, ready):
    launch(url, slots)
    ready.touch()
    gate.wait()


def round_trip(i):
    handle = DBOS.enqueue_workflow("q", noop, i)
    DBOS.wake_queue("q")
    return handle.get_result(polling_interval_sec=0.001)


def measure(url, workload, n):
    client = DBOSClient(system_database_url=url, application_name="bench")
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))

    def is_empty():
        live = ["ENQUEUED", "PENDING"]
        return not client.list_workflows(status=live, limit=1, load_input=False, load_output=False)

    def finish(handles, runs, expected):
        handles[-1].get_result(polling_interval_sec=0.02)
        d.until(is_empty)
        measured = d.rate(runs, started)
        d.verify("results", [handle.get_result() for handle in handles], expected)
        return measured

    started = d.now()
    if workload in THROUGHPUT:
        flow = "three_steps" if workload == "steps" else "noop"
        options = {"workflow_name": flow, "queue_name": "q"}
        if workload == "bulk":  # it has no bulk start; the nearest is one transaction
            with engine.begin() as connection:
                handles = [client.enqueue_in_transaction(connection, options, i) for i in range(n)]
        else:
            handles = [client.enqueue(options, i) for i in range(n)]
        return finish(handles, n, list(range(n)))
    if workload == "fanout":
        handles = [DBOS.enqueue_workflow("q", parent, d.CHILDREN) for _ in range(n)]
        return finish(handles, n * (d.CHILDREN + 1), [sum(range(d.CHILDREN))] * n)
    if workload == "latency":
        return d.latency(n, round_trip)
    if workload == "idle":
        return d.idle(os.getpid(), n)
    for _ in range(d.slots_for(workload, n)):  # every slot is busy until the work is queued
        DBOS.enqueue_workflow("q", hold)
    if workload == "handoff":
        handles = [DBOS.enqueue_workflow("q", stamp) for _ in range(n)]
        gate.set()
        return d.gap([handle.get_result(polling_interval_sec=0.5) for handle in handles])
    parents, children = d.NESTED[workload]
    handles = [DBOS.enqueue_workflow("q", parent, children) for _ in range(parents)]
    gate.set()
    return d.nested(workload, is_empty, lambda: [handle.get_result() for handle in handles])


def main():
    args = d.arguments(WORKLOADS).parse_args()
    slots = d.slots_for(args.workload, args.n)
    with d.scratch(args.db) as (folder, url), ExitStack() as stack:
        if url is None:
            url = f"sqlite:///{folder / 'dbos.db'}"
            with closing(sqlite3.connect(folder / "dbos.db")) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        if args.workload in THROUGHPUT:
            server = stack.enter_context(d.forked(serve, url, slots, folder / "ready"))
            d.until(lambda: (folder / "ready").exists() or not server.is_alive())
            d.verify("the worker's exit status", server.exitcode, None)
        else:
            launch(url, slots)
        measured = measure(url, args.workload, args.n)
        logging.disable()  # its pollers complain when their database is removed
    d.report(measured)


if __name__ == "__main__":
    main()

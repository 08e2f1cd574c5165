"""Huey: a client, and one consumer whose threads, or processes, poll every millisecond.

It has no steps. It has no bulk start either, so bulk is the same loop as drain.
"""

import time

from huey import PostgresHuey, SqliteHuey

from benchmarks import driving as d

WORKLOADS = ["drain", "bulk", "fanout", "latency", "handoff", "cpu", "nested1", "nested4", "idle"]
POLL = 0.001  # seconds


def result(handle, poll=POLL):
    return handle.get(blocking=True, timeout=d.LIMIT, max_delay=poll, preserve=True)


def measure(huey, workload, n, kind):
    @huey.task()
    def noop(i):
        return i

    @huey.task()
    def busy(i):
        return d.compute(i)

    @huey.task()
    def stamp():
        return d.now()

    @huey.task()
    def parent(children):
        return sum(result(child, 0.01) for child in [noop(i) for i in range(children)])

    def consume():
        slots = d.slots_for(workload, n)
        huey.create_consumer(
            workers=slots, worker_type=kind, periodic=False, initial_delay=POLL, max_delay=POLL
        ).run()

    if workload == "handoff":
        handles = [stamp() for _ in range(n)]
    elif workload in d.NESTED:
        parents, children = d.NESTED[workload]
        handles = [parent(children) for _ in range(parents)]
    huey.storage.close()  # the forked consumer opens its own connection
    with d.forked(consume) as consumer:
        if workload == "handoff":
            result(handles[-1], 0.2)
            return d.gap([result(handle) for handle in handles])
        if workload in d.NESTED:
            return d.nested(
                workload,
                lambda: all(handle.is_ready() for handle in handles),
                lambda: [result(handle) for handle in handles],
            )
        time.sleep(0.5)
        result(noop(0))
        if workload == "idle":
            return d.idle(consumer.pid, n)
        if workload == "latency":
            return d.latency(n, lambda i: result(noop(i)))
        started = d.now()
        if workload == "fanout":
            totals = [result(handle, 0.01) for handle in [parent(d.CHILDREN) for _ in range(n)]]
            measured = d.rate(n * (d.CHILDREN + 1), started)
            d.verify("results", totals, [sum(range(d.CHILDREN))] * n)
            return measured
        task = busy if workload == "cpu" else noop
        handles = [task(i) for i in range(n)]
        result(handles[-1], 0.01)
        d.until(lambda: huey.storage.result_store_size() > n)
        measured = d.rate(n, started)
        d.verify("results", [result(handle) for handle in handles], list(range(n)))
        return measured


def main():
    parser = d.arguments(WORKLOADS)
    parser.add_argument("--kind", choices=["thread", "process"], default="thread")
    args = parser.parse_args()
    with d.scratch(args.db) as (folder, url):
        if url:
            huey = PostgresHuey("bench", dsn=url)
        else:
            huey = SqliteHuey("bench", filename=str(folder / "huey.db"), timeout=30)
            [[level]] = huey.storage.sql("PRAGMA synchronous", results=True)
            d.verify("synchronous, where 2 is FULL", level, 2)
        measured = measure(huey, args.workload, args.n, args.kind)
    d.report(measured)


if __name__ == "__main__":
    main()

"""PgQueuer, on PostgreSQL only: a client and one worker process, both on uvloop.

It has no steps, and keeps a job's final status but no result, so statuses are what is verified.
"""

import asyncio
from datetime import timedelta

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.core.completion import CompletionWatcher

from benchmarks import driving as d

WORKLOADS = ["drain", "bulk", "fanout", "latency", "handoff", "nested1", "nested4", "idle"]


async def connect(url):
    return Queries(AsyncpgDriver(await asyncpg.connect(url)))


def watch(queries):
    return CompletionWatcher(queries.driver, queries=queries, debounce=timedelta(milliseconds=1))


def enqueue(queries, count, children=0):
    """Limits are per entrypoint, so there is only one. A payload is a number of children."""
    payload = b"%d" % children if children else None
    return queries.enqueue(["q"] * count, [payload] * count, [0] * count)


async def work(url, folder, workload, n):
    manager, side = QueueManager(await connect(url)), await connect(url)
    stamps = []
    async with watch(side) as watcher:

        @manager.entrypoint("q", concurrency_limit=d.slots_for(workload, n))
        async def run(job):
            if job.payload:
                await asyncio.gather(*map(watcher.wait_for, await enqueue(side, int(job.payload))))
            elif workload == "handoff":
                stamps.append(d.now())
                if len(stamps) == n:
                    (folder / "stamps").write_text(" ".join(map(str, stamps)))

        await manager.run(batch_size=8, dequeue_timeout=timedelta(seconds=30))


def serve(url, folder, workload, n):
    d.until((folder / "go").exists)
    uvloop.run(work(url, folder, workload, n))


async def latency(url, queries, n):
    samples = []
    async with watch(await connect(url)) as watcher:
        for rest in d.rests(n):
            await asyncio.sleep(rest)
            started = d.now()
            status = await watcher.wait_for((await enqueue(queries, 1))[0])
            samples.append(d.now() - started)
            d.verify("status", status, "successful")
    return d.median_ms(samples)


async def measure(url, folder, pid, workload, n):
    queries = await connect(url)
    await queries.install()
    start_worker = (folder / "go").touch

    async def drained(limit=d.LIMIT):
        async with asyncio.timeout(limit):
            while await queries.driver.fetch("SELECT 1 FROM pgqueuer LIMIT 1"):
                await asyncio.sleep(0.01)

    async def verify(runs):
        query = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"
        d.verify("successful jobs", (await queries.driver.fetch(query))[0]["count"], runs)

    if workload == "handoff":
        await enqueue(queries, n)
        start_worker()
        await drained()
        return d.gap([float(stamp) for stamp in (folder / "stamps").read_text().split()])
    if workload in d.NESTED:
        parents, children = d.NESTED[workload]
        await enqueue(queries, parents, children)
        start_worker()
        started = d.now()
        try:
            await drained(d.STUCK_AFTER)
        except TimeoutError:
            return {"value": None}
        measured = d.median_ms([d.now() - started])
        await verify(parents * (children + 1))
        return measured
    start_worker()
    await enqueue(queries, 1)
    await drained()
    if workload == "idle":
        return d.idle(pid, n)
    if workload == "latency":
        return await latency(url, queries, n)
    started, runs = d.now(), n
    if workload == "fanout":
        runs *= d.CHILDREN + 1
        await enqueue(queries, n, d.CHILDREN)
    elif workload == "bulk":
        await enqueue(queries, n)
    else:
        for _ in range(n):
            await enqueue(queries, 1)
    await drained()
    measured = d.rate(runs, started)
    await verify(runs + 1)
    return measured


def main():
    parser = d.arguments(WORKLOADS)
    args = parser.parse_args()
    if args.db == "sqlite":
        parser.error("PgQueuer needs --db with a PostgreSQL URL")
    job = (args.workload, args.n)
    with d.scratch(args.db) as (folder, url), d.forked(serve, url, folder, *job) as worker:
        measured = uvloop.run(measure(url, folder, worker.pid, *job))
    d.report(measured)


if __name__ == "__main__":
    main()

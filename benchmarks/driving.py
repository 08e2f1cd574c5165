"""What every driver shares: its arguments, scratch storage, clocks and the line that it prints.

A driver measures one workload once: `python -m benchmarks.peers.huey drain -n 4000`.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import random
import statistics
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

SLOTS = 8
CHILDREN = 20  # of each parent, in fanout
NESTED = {"nested1": (1, 1), "nested4": (4, 5)}  # parents, which fill the queue; children of each
STUCK_AFTER = 3  # seconds, for nested workloads that take milliseconds when they can finish
LIMIT = 600  # seconds, for anything else
MB = 1e6
MAX_PROCESSES = 250  # of a worker with 1,000 paused runs or more

now = time.monotonic  # the same clock in every process of the machine


class Failed(Exception):
    """The measurement cannot be trusted, or could not be made."""


def arguments(workloads):
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("-n", type=int, default=100, help="runs (fanout: parents; idle: seconds)")
    parser.add_argument("--db", default="sqlite", help="sqlite, or a PostgreSQL URL")
    return parser


def slots_for(workload, n):
    if workload in NESTED:
        return NESTED[workload][0]
    return {"handoff": 1, "fanout": n + SLOTS}.get(workload, SLOTS)


def compute(answer):
    """About 5 ms of Python. The work is fixed, so a process that is preempted does no less."""
    total = 0
    for number in range(100_000):
        total += number * number
    return answer


def verify(what, found, expected):
    if found != expected:
        raise Failed(f"{what}: expected {expected!s:.200}, found {found!s:.200}")


@contextmanager
def scratch(db):
    """A temporary folder, and the URL of a new PostgreSQL database or None for SQLite."""
    with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as folder:
        if db == "sqlite":
            yield Path(folder), None
            return
        import psycopg

        name = f"bench_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(db, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
            try:
                server = urlsplit(db)
                query = f"?{server.query}" if server.query else ""
                yield Path(folder), f"{server.scheme}://{server.netloc}/{name}{query}"
            finally:
                admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def kill_family(pid):
    with suppress(psutil.NoSuchProcess):
        for member in family(pid):
            with suppress(psutil.NoSuchProcess):
                member.kill()


@contextmanager
def forked(target, *args):
    process = multiprocessing.get_context("fork").Process(target=target, args=args)
    process.start()
    try:
        yield process
    finally:
        kill_family(process.pid)
        process.join()


def until(done, limit=LIMIT, every=0.005):
    deadline = now() + limit
    while not done():
        if now() > deadline:
            raise TimeoutError(f"not finished after {limit} s")
        time.sleep(every)


def rate(runs, started):
    return {"value": runs / (now() - started)}


def rests(count):
    """Between latency samples: uneven, so that they do not lock onto a peer's polling."""
    rng = random.Random(count)
    return [rng.uniform(0.02, 0.05) for _ in range(count)]


def median_ms(seconds):
    return {"value": statistics.median(seconds) * 1000}


def latency(count, round_trip):
    samples = []
    for number, rest in enumerate(rests(count)):
        time.sleep(rest)
        started = now()
        result = round_trip(number)
        samples.append(now() - started)
        verify("result", result, number)
    return median_ms(samples)


def gap(stamps):
    """The mean hand-off, from the clock readings of runs that ran one after another."""
    return {"value": (max(stamps) - min(stamps)) / (len(stamps) - 1) * 1000}


def nested(workload, done, results):
    """No value if it is stuck."""
    started = now()
    try:
        until(done, STUCK_AFTER)
    except TimeoutError:
        return {"value": None}
    elapsed = now() - started
    parents, children = NESTED[workload]
    verify("results", results(), [sum(range(children))] * parents)
    return {"value": elapsed * 1000}


def of_each(pid, measure):
    """The measure of a process and of each descendant, but for those that end meanwhile."""
    values = []
    for member in family(pid):
        with suppress(psutil.NoSuchProcess):
            values.append(measure(member))
    return values


def pss(process):
    """Its bytes of memory, with a page that n processes share counted as 1/n."""
    return process.memory_full_info().pss


def memory(pid):
    return sum(of_each(pid, pss)) / MB


@contextmanager
def family_sizes(pid):
    """A list of how many processes the family has, which gains a sample ten times a second."""
    sizes, over = [len(family(pid))], threading.Event()

    def sample():
        while not over.wait(0.1):
            sizes.append(len(family(pid)))

    with ThreadPoolExecutor(1) as pool:
        sampling = pool.submit(sample)
        try:
            yield sizes
        finally:
            over.set()
    sampling.result()
    sizes.append(len(family(pid)))


def idle(pid, seconds):
    """Memory, and CPU as a percentage of one core, of a process and its descendants."""
    time.sleep(0.5)
    before, started = cpu_seconds(pid), now()
    time.sleep(seconds)
    used = cpu_seconds(pid) - before
    return {"cpu": 100 * used / (now() - started), "value": memory(pid)}


def cpu_seconds(pid):
    """Of a process and its descendants, with those that have ended and been waited for."""
    return sum(of_each(pid, _cpu_seconds))


def _cpu_seconds(process):
    # psutil counts in ticks of 10 ms, and one tick in a few seconds is already over the target.
    clock, times = ctypes.c_int(), process.cpu_times()
    if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(process.pid)
    try:
        return time.clock_gettime(clock.value) + times.children_user + times.children_system
    except OSError:
        raise psutil.NoSuchProcess(process.pid) from None


def report(result):
    """Leaves at once, since the threads of a deadlocked peer never end."""
    print(json.dumps(result), flush=True)
    os._exit(0)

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
import time
import uuid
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


def memory(pid):
    return sum(member.memory_info().rss for member in family(pid)) / MB


def idle(pid, seconds):
    """Resident memory, and CPU as a percentage of one core, of a process and its descendants."""
    time.sleep(0.5)
    before, started = cpu_seconds(pid), now()
    time.sleep(seconds)
    used = cpu_seconds(pid) - before
    return {"cpu": 100 * used / (now() - started), "value": memory(pid)}


def cpu_seconds(pid):
    """Of a process and its descendants."""
    return sum(time.clock_gettime(_cpu_clock(member.pid)) for member in family(pid))


def _cpu_clock(pid):
    # psutil counts in ticks of 10 ms, and one tick in a few seconds is already over the target.
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return clock.value


def report(result):
    """Leaves at once, since the threads of a deadlocked peer never end."""
    print(json.dumps(result), flush=True)
    os._exit(0)

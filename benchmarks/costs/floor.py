"""giveway's shape with nothing in it: a client, a writer and runners that pass single bytes.

The writer commits one small row for whatever has arrived, and then answers. It keeps no order, no
slots, no results and no events.
"""

import select
import socket
import sqlite3
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import driving as d
from benchmarks.tally import Row
from giveway.store.sqlite import wal

START, RESULT, STEP = b"s", b"r", b"p"  # from the client; RESULT is a start that waits for its end
LAST, NEXT = b"l", b"n"  # ends: of a run that is waited for, and of one that has a successor
IN_A_ROW = 100  # hand-offs for each NEXT from the client


def play(options, tally):
    with _pipeline(options.db) as (ask, client):

        def each(count, work):
            work()
            started = d.now()
            for _ in range(count):
                work()
            return (d.now() - started) / count

        def to_result(number):
            ask(RESULT)
            client.recv(1)
            return number

        def command():
            subprocess.run("true", shell=True, capture_output=True, start_new_session=True)
            ask(STEP)

        count = options.sized(3000)
        tally.add(Row("floor: drain", "runs/s"), 1 / each(count, lambda: ask(START)))
        tally.add(Row("floor: latency", "ms"), d.latency(options.sized(40), to_result)["value"])
        tally.add(Row("floor: handoff", "ms"), each(10, lambda: ask(NEXT)) * 1000 / IN_A_ROW)
        tally.add(Row("floor: shell step", "ms"), each(options.sized(500), command) * 1000)
    for name, slots, runs, commits, work in (
        ("bulk and fanout", d.SLOTS, 1000, 1, lambda: None),
        ("steps", d.SLOTS, 250, 4, lambda: None),
        ("cpu", d.SLOTS, 60, 1, lambda: d.compute(0)),
        ("50 ms steps on 128 slots", options.sized(128), 40, 2, lambda: time.sleep(0.05)),
    ):
        rate = _rate_on_slots(options.db, slots, options.sized(runs), commits, work)
        tally.add(Row(f"floor: {name}", "runs/s"), rate)


def _rate_on_slots(db, slots, runs, commits, work):
    """Each slot is a process that does `runs` runs. A run works, and then awaits its commits."""

    def run_all(sock):
        sock.recv(1)
        for _ in range(runs):
            work()
            for _ in range(commits):
                sock.send(STEP)
                sock.recv(1)

    with ExitStack() as stack:
        folder, url = stack.enter_context(d.scratch(db))
        poll, by_fd = select.poll(), {}
        for _ in range(slots):
            ours, theirs = map(stack.enter_context, socket.socketpair())
            stack.enter_context(d.forked(run_all, theirs))
            poll.register(ours, select.POLLIN)
            by_fd[ours.fileno()] = ours
        execute, left = _database(folder, url), slots * runs * commits
        ready, started = list(by_fd.values()), d.now()
        while left:
            for sock in ready:
                sock.send(NEXT)
            ready = [by_fd[fd] for fd, _ in poll.poll()]
            left -= sum(len(sock.recv(1)) for sock in ready)
            execute("INSERT INTO runs VALUES ('a run')")
        return d.rate(slots * runs, started)["value"]


@contextmanager
def _pipeline(db):
    (client, from_client), (worker, from_worker) = socket.socketpair(), socket.socketpair()

    def ask(message):
        client.send(message)
        client.recv(1)

    with ExitStack() as stack:
        folder, url = stack.enter_context(d.scratch(db))
        for sock in (client, from_client, worker, from_worker):
            stack.enter_context(sock)
        stack.enter_context(d.forked(_write, folder, url, from_client, from_worker))
        stack.enter_context(d.forked(_work, worker))
        yield ask, client


def _write(folder, url, client, worker):
    execute, left = _database(folder, url), 0
    while True:
        heard = {sock: sock.recv(999) for sock in select.select([client, worker], [], [])[0]}
        execute("INSERT INTO runs VALUES ('a run')")
        asked, ended = heard.get(client), heard.get(worker, b"")
        if asked == NEXT:
            left = IN_A_ROW
        if NEXT in (asked, ended[-1:]):
            left -= 1
            (worker if left else client).send(NEXT)
        elif asked:
            if asked != STEP:
                worker.send(LAST if asked == RESULT else START)
            client.send(asked)
        if LAST in ended:
            client.send(LAST)


def _work(sock):
    while True:
        sock.send(sock.recv(999))


def _database(folder, url):
    """Return a function that executes a statement and commits it as durably as giveway."""
    if url:
        import psycopg

        execute = psycopg.connect(url, autocommit=True).cursor().execute
        execute("CREATE TABLE runs (what TEXT)")
        return execute
    path = Path(folder, "floor.db")
    execute = sqlite3.connect(path, isolation_level=None).execute
    for setting in ("page_size = 1024", "journal_mode = WAL", "synchronous = FULL"):
        execute(f"PRAGMA {setting}")
    execute("CREATE TABLE runs (what TEXT)")
    wal.Wal(path, 0).grow()
    return execute

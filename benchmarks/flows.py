"""The flows that giveway is measured with. Run as a module, it works with `app.worker()`."""

import asyncio
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import giveway
from benchmarks.driving import compute, now

QUEUE = "q"
SCHEDULES = "BENCH_SCHEDULES"  # the variable that says how many schedules the worker declares


def make_app(db=None):
    app = giveway.App(db)
    flow = app.flow(queue=QUEUE)

    @app.step
    def step(i: int) -> int:
        return i

    @app.step
    def rest(seconds: float) -> int:
        time.sleep(seconds)
        return os.getppid()  # the template, of which each worker has one

    @flow
    def slow_step(seconds: float) -> int:
        return rest(seconds)

    @flow
    def noop(i: int) -> int:
        return i

    @flow
    def busy(i: int) -> int:
        return compute(i)

    @app.step
    async def hold(folder: str, every: float) -> tuple[float, float]:
        began = now()
        with Path(folder, "begun").open("ab") as begun:
            begun.write(b".")
        while not Path(folder, "released").exists():
            await asyncio.sleep(every)
        return began, now()

    @flow
    async def in_flight(folder: str, every: float) -> tuple[float, float]:
        return await hold(folder, every)

    @flow
    def three_steps(i: int) -> int:
        return step(step(step(i)))

    @flow
    def stamp() -> float:
        return now()

    @flow
    def parent(children: int) -> int:
        return sum(giveway.gather(noop.start_many({"i": i} for i in range(children))))

    @flow
    def chain(depth: int) -> int:
        return 1 if depth == 1 else 1 + chain(depth - 1)

    @flow
    def sleeper() -> None:
        giveway.sleep(86_400)

    @flow
    def listener(i: int) -> int:
        return giveway.wait_for(f"export/{i}", int)

    @flow
    def plan() -> None:
        giveway.run_steps(parallel=True)

    @flow
    def work(seconds: float) -> tuple[float, float]:
        began = now()
        time.sleep(seconds)
        return began, now()

    @flow
    def shell_steps(command: str, count: int) -> float:
        started = now()
        for _ in range(count):
            giveway.sh(command)
        return now() - started

    @flow
    def bare_commands(command: str, count: int) -> float:
        started = now()
        for _ in range(count):
            subprocess.run(command, shell=True, capture_output=True, check=True)
        return now() - started

    @app.step
    def write_file(megabytes: int):
        with tempfile.NamedTemporaryFile() as stream:
            stream.writelines(os.urandom(2**20) for _ in range(megabytes))
            stream.flush()
            return giveway.File(stream.name)

    @app.step
    def read_file(file) -> int:
        with file.path.open("rb") as stream:
            return sum(map(len, iter(lambda: stream.read(2**20), b"")))

    @flow
    def pass_file(megabytes: int) -> tuple[int, int]:
        return read_file(write_file(megabytes)), os.getpid()

    month = (time.gmtime().tm_mon + 5) % 12 + 1  # half a year away, so that none comes due
    for i in range(int(os.environ.get(SCHEDULES, 0))):
        cron = f"{i % 60} {i // 60 % 24} {i // 1440 % 28 + 1} {month} *"
        app.schedule(noop, cron, "UTC", {"i": i})
    return app


app = make_app()

if __name__ == "__main__":
    with app.worker():
        threading.Event().wait()

import asyncio
import ctypes
import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy
import psutil
from noting import HOME, note
from rich.logging import RichHandler

import giveway

app = giveway.App()
flow = app.flow(slots=10)


def hold(gate):
    """It does not pause, so the run keeps its runner."""
    while not (HOME / gate).exists():
        time.sleep(0.005)


class Terse(logging.Formatter):
    def formatException(self, info):
        return f"(terse {info[0].__name__})"


plain = logging.StreamHandler()
plain.setFormatter(Terse())
log = logging.getLogger("shop")
log.setLevel(logging.INFO)
log.propagate = False
log.handlers += [plain, RichHandler()]

CLIENT = httpx.AsyncClient(trust_env=False)
GENERATOR, NUMPY_GENERATOR = random.Random(), numpy.random.default_rng()
REPORT = (HOME / "report").open("a")
REPORT.write("header\n")


def shout(text):
    print(text, flush=True)


@app.step
def noisy() -> None:
    print("python")
    subprocess.run(["echo", "program"], check=True)
    print("python again")
    ctypes.CDLL(None).puts(b"C")
    with ThreadPoolExecutor() as threads:
        threads.submit(shout, "thread").result()
        threads.submit(log.warning, "thread's record").result()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as processes:
        processes.submit(shout, "process").result()
    token = giveway.secret("PATH")
    subprocess.run(["sh", "-c", 'printf "token %s" "$0" >&2', token], check=True)


@flow
def printing() -> None:
    print("before")
    noisy()
    giveway.sleep(0.01)
    print("after")


@flow
def flooding() -> None:
    """C code keeps the GIL as it writes far more than a pipe holds."""
    text = b"x" * 999 + b"\n"
    ctypes.PyDLL(None).write(1, text * 1000, 1_000_000)


@app.step
def complain() -> None:
    try:
        raise KeyError("sku")
    except KeyError:
        log.exception("no such article")


@flow
def logging_an_error() -> None:
    complain()


@app.step
def move_in(name: str, gate: str) -> list:
    before = [str(Path.cwd()), os.environ.get("SHOP"), os.umask(0o777)]
    os.chdir(name)
    os.environ["SHOP"] = name
    note("moved")
    hold(gate)
    return [*before, str(Path.cwd()), os.environ["SHOP"], os.getpid()]


@flow
def moving(name: str, gate: str = ".") -> list:
    return move_in(name, gate)


@flow
def drawing(gate: str) -> list[float]:
    note("began")
    hold(gate)
    return [random.random(), GENERATOR.random(), numpy.random.random(), NUMPY_GENERATOR.random()]


@flow
def reporting(gate: str) -> None:
    note("began")
    hold(gate)
    REPORT.write("line\n")


@flow
def using_signals() -> bool:
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.alarm(100)
    return threading.current_thread() is threading.main_thread() and sys.stdin.read() == ""


@app.step
async def fetch(url: str, client: httpx.AsyncClient | None = None) -> int:
    return (await (client or CLIENT).get(url)).status_code


@app.flow
async def fetching(url: str) -> int:
    return await fetch(url)


@app.step
async def take(queue: asyncio.Queue) -> int:
    return await queue.get()


@flow
async def with_its_own_objects(url: str) -> list[int]:
    queue = asyncio.Queue(1)

    async def fill():
        for number in range(3):
            await queue.put(number)

    async with httpx.AsyncClient(trust_env=False) as client:
        filling = asyncio.create_task(fill())
        found = [await take(queue) for _ in range(3)]
        await filling
        return [*found, await fetch(url, client), await fetch(url, client)]


@app.step
def page(number: int) -> str:
    return "x" * 2_000_000


@flow
def exporting() -> list[int]:
    note(psutil.Process().memory_info().rss)
    for number in range(30):
        page(number)
    giveway.ask("Publish?")
    return [int(line) for line in (HOME / f"notes-{giveway.current().run_id}").read_text().split()]


@flow
def careless(release: object) -> None:
    giveway.sleep(0, release=release)


@app.flow(queue="chain")
def chain(depth: int) -> int:
    if depth:
        return chain(depth - 1)
    return len(psutil.Process().parent().children())


@app.flow(slots=100)
def in_a_wide_queue(gate: str = ".") -> int:
    note("began")
    hold(gate)
    return os.getpid()


@app.flow(slots=100, isolation="process")
def alone_in_a_wide_queue(gate: str = ".") -> int:
    return in_a_wide_queue.function(gate)

import asyncio
import ctypes
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
from noting import HOME, hold, note

import giveway

app = giveway.App()
flow = app.flow(slots=30)
log = logging.getLogger("shop")
log.setLevel(logging.INFO)
log.propagate = False
log.addHandler(logging.FileHandler(HOME / "shop.log"))


def read_a_silent_socket():
    ours, _theirs = socket.socketpair()
    ours.recv(1)


def ignore_interrupts():
    while True:
        try:
            time.sleep(600)
        except BaseException:
            note("ignored")


def log_for_ever():
    while True:
        log.info("row")
        time.sleep(0.0005)


WAYS = {
    "socket": read_a_silent_socket,
    "program": lambda: os.system(f"echo $$ > pid-{giveway.current().run_id}; exec sleep 600"),
    "C call": lambda: ctypes.CDLL(None).pthread_join(ctypes.c_ulong(sleeper().ident), None),
    "GIL": lambda: ctypes.PyDLL(None).pthread_join(ctypes.c_ulong(sleeper().ident), None),
    "regex": lambda: re.match(r"(a+)+$", "a" * 100 + "b"),
    "stubborn": ignore_interrupts,
    "logging": log_for_ever,
}


def sleeper():
    """A native thread that never ends, for which a C call can wait through any signal."""

    class Native:
        handle = ctypes.c_ulong()
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(handle), None, libc.sleep, ctypes.c_void_p(600))
        ident = handle.value

    return Native


def earlier_program_lives():
    file = HOME / f"pid-{giveway.current().run_id}"
    try:
        return psutil.Process(int(file.read_text())).status() != psutil.STATUS_ZOMBIE
    except (FileNotFoundError, psutil.NoSuchProcess):
        return False


@app.step(timeout=0.2, retries=1, backoff=0)
def hang(way: str) -> bool:
    note(os.getpid())
    if giveway.current().attempt == 1:
        WAYS[way]()
    return earlier_program_lives()


@flow
def timing_out(way: str) -> bool:
    return hang(way)


@app.flow(isolation="shared")
def sharing_and_stuck() -> bool:
    return hang("socket")


@app.flow(isolation="shared")
def sharing_and_healthy(gate: str) -> list[int]:
    return [work(gate), work(".")]


@app.step
def hang_for_ever(way: str) -> None:
    note("began")
    WAYS[way]()


@flow
def stuck(way: str, in_its_body: bool = False) -> None:
    (hang_for_ever.function if in_its_body else hang_for_ever)(way)


@app.step
def work(gate: str) -> int:
    note("work")
    log.info("hello")
    hold(gate)
    return os.getpid()


@flow
def healthy(gate: str = ".") -> int:
    return work(gate)


@app.step
def crash(gate: str) -> None:
    hold(gate)
    print("about to crash")
    signal.raise_signal(signal.SIGSEGV)


@flow
def poison(gate: str = ".") -> None:
    crash(gate)


def write_slowly(run_id: int) -> None:
    note("thread begins", run_id)
    time.sleep(0.6)
    note("thread ends", run_id)


@app.step(timeout=0.2, retries=1, backoff=0)
async def upload(way: str) -> bool:
    run = giveway.current()
    if way == "thread":
        await asyncio.to_thread(write_slowly, run.run_id)
    elif run.attempt == 1 and way == "blocking":
        while True:
            time.sleep(0.01)
    elif run.attempt == 1:
        program = await asyncio.create_subprocess_exec(sys.executable, "-Sc", "input()", stdin=-1)
        (HOME / f"pid-{run.run_id}").write_text(str(program.pid))
        await program.wait()
    return earlier_program_lives()


@flow
async def uploading(way: str) -> bool:
    return await upload(way)


@flow
async def on_a_thread(way: str) -> bool:
    return await hang.acall(way)


LOCK = threading.Lock()


@app.step(timeout=0.1)
def take_turns() -> None:
    while True:
        LOCK.acquire()
        try:
            time.sleep(0.001)
        finally:
            LOCK.release()


@flow
def contending() -> None:
    take_turns()


@flow
def lock_is_free() -> bool:
    return not LOCK.locked()


@flow
def daemon() -> int:
    return subprocess.Popen(["sleep", "60"], start_new_session=True).pid

import asyncio
import time
from contextlib import contextmanager, suppress

from noting import HOME, hold, note

import giveway

app = giveway.App()
flow = app.flow(slots=10)


@app.step
def do(what: str, gate: str = ".") -> str:
    note(what)
    hold(gate)
    return what


@app.step
async def ado(what: str, seconds: float = 0) -> str:
    note(what)
    try:
        await asyncio.sleep(seconds)
    finally:
        note(f"{what} is over")
    return what


@app.step
def hang() -> None:
    note("work")
    time.sleep(600)


@app.step
def outlast_the_stop(what: str) -> None:
    note(what)
    while not giveway.current().stopping:
        time.sleep(0.005)


WAYS = {
    "step": lambda: do("work", "never"),
    "command": lambda: giveway.sh(f"echo work >> notes-{giveway.current().run_id}; sleep 600"),
    "sleep": lambda: (do("work"), giveway.sleep("1h")),
    "question": lambda: (do("work"), giveway.ask("Go on?")),
    "child": lambda: (do("work"), idle()),
    "last step": lambda: outlast_the_stop("work"),
    "hang": hang,
}


@flow
def idle() -> None:
    giveway.sleep("1h")


@flow
def locked(way: str) -> None:
    do("lock")
    try:
        WAYS[way]()
    finally:
        do("unlock")
    do("after")


@flow
def stopped_as_it_locks() -> None:
    outlast_the_stop("lock")
    try:
        do("work")
    finally:
        do("unlock")


@contextmanager
def lock():
    do("lock")
    try:
        yield
    finally:
        do("unlock")


@flow
def with_block() -> None:
    with lock():
        do("work", "never")


@flow
def swallowing() -> str:
    for turn in range(2):
        try:
            do(f"work {turn}", "never")
        except giveway.Stopped:
            do(f"caught {turn}")
    return "survived"


@app.flow(timeout=0.3)
def timed() -> None:
    locked.function("step")


@app.flow(queue="one")
def inner() -> None:
    try:
        do("child", "never")
    finally:
        do("child's unlock", "child-may-end")


@app.flow(queue="one")
def holder() -> None:
    do("lock")
    try:
        inner()
    finally:
        do("unlock", "holder-may-end")


@app.flow(queue="one")
def unrelated() -> None: ...


@app.flow(slots=10, cleanup_timeout=0.5)
def slow_to_clean(forever: bool = True) -> None:
    try:
        do("work", "never")
    finally:
        do("unlock", "never")
        do("too late")


@flow
def patient_cleaner() -> None:
    slow_to_clean.function()


@app.step(retries=1, backoff=0.01)
def flaky_unlock(works: bool) -> None:
    note(f"unlock {giveway.current().attempt}, stopping={giveway.current().stopping}")
    if not works or giveway.current().attempt == 1:
        raise ConnectionError("the lock server is away")


@flow
def busy_cleaner(works: bool) -> None:
    try:
        do("work", "never")
    finally:
        giveway.sleep(0.01)
        with suppress(giveway.Stopped):
            idle.start()
        with suppress(giveway.Stopped):
            giveway.ask("Unlock?")
        note(giveway.sh("echo a command"))
        note(f"started {unrelated.options(detached=True).start().id > 0}")
        flaky_unlock(works)


@flow
async def branches(way: str) -> None:
    async def branch():
        try:
            await ado("work", 600)
        finally:
            await ado("branch's unlock")

    try:
        if way == "gather":
            await asyncio.gather(branch(), giveway.asleep("1h"))
        elif way == "group":
            async with asyncio.TaskGroup() as group:
                group.create_task(branch())
                group.create_task(giveway.aask("Go on?"))
        elif way == "paused":
            await do.acall("work")
            await giveway.aask("Go on?")
        else:
            await do.acall("work")
            await asyncio.sleep(600)
    except giveway.Stopped:
        await do.acall("caught")
        raise
    finally:
        await asyncio.wait_for(asyncio.gather(do.acall("unlock")), 60)


@app.step
def release(name: str) -> None:
    note(f"release {name}")
    if name.startswith("stuck"):
        raise OSError("it is in use")


@app.step(cleanup=release)
def acquire(name: str) -> str:
    note(f"acquire {name}")
    return f"{name} {giveway.current().run_id}-{(HOME / 'mended').exists():d}"


@app.step
async def close_session(name: str) -> None:
    await asyncio.sleep(0)
    note(f"close {name}")


@app.step(cleanup=close_session)
def open_session() -> str:
    return "session"


@flow
def declared(then: str, first: str = "a") -> str:
    tree = acquire(first)
    acquire("b")
    do(f"use {tree}")
    if then == "fail" and not (HOME / "mended").exists():
        raise ValueError("it went wrong")
    if then == "fail beside a child":
        inner.options(queue="other").start()
        do("wait", "child-has-begun")
        raise ValueError("it went wrong")
    if then in WAYS:
        WAYS[then]()
    return "finished"


@app.flow(retries=1, backoff=0)
def declared_twice() -> None:
    open_session()
    if giveway.current().attempt == 1:
        raise ValueError

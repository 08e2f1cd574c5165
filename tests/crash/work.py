"""The crash harness's flows, and its client. Both note what they do in one append-only file."""

import asyncio
import itertools
import json
import os
import random
import sys
import threading
import time
from contextlib import suppress

import giveway
from giveway.workers.scope import CURRENT

app = giveway.App()
app.queue("one", slots=1)
app.queue("three", slots=3)

SCRIPT = """note() { printf '{"is": "%s", %s}\\n' "$1" "$about" >> notes; }
note begin; sleep 0.05; note end; echo "$nonce" """


def note(kind, **facts):
    with open("notes", "ab", buffering=0) as notes:  # noqa: PTH123
        notes.write(json.dumps({"is": kind, **facts}).encode() + b"\n")


def about(step):
    """The nonce tells this execution of a step from every other."""
    run, epoch = giveway.current().run_id, CURRENT.get().execution.epoch
    return {"run": run, "step": step, "epoch": epoch, "pid": os.getpid(), "nonce": nonce()}


def nonce():
    return os.urandom(8).hex()


@app.step(retries=1, backoff=0.01)
def effect(step: str, fails_first: bool = False) -> str:
    if fails_first and giveway.current().attempt == 1:
        raise ConnectionError("planned")
    facts = about(step)
    note("begin", **facts)
    time.sleep(random.choice([0, 0.005, 0.04]))
    note("end", **facts)
    return facts["nonce"]


@app.step
def script(step: str) -> str:
    facts = about(step)
    return giveway.sh(SCRIPT, env={"about": json.dumps(facts)[1:-1], "nonce": facts["nonce"]})


def got(step, result):
    """A flow is given a step's result only once that is recorded."""
    note("got", run=giveway.current().run_id, step=step, nonce=result)


def do(*steps):
    for step in steps:
        got(step, effect(step))


@app.flow(queue="one")
def leaf(token: str) -> str:
    do("a", "b")
    return token


@app.flow(queue="three", key="{shop}")
def keyed(token: str, shop: int) -> str:
    do("a")
    got("b", effect("b", fails_first=True))
    return token


@app.flow(queue="one")
def parent(token: str) -> str:
    do("a")
    tokens = [f"{token}.0", f"{token}.1"]
    assert giveway.gather([leaf.start(tokens[0]), keyed.start(tokens[1], 0)]) == tokens
    do("b")
    return token


@app.flow(queue="three")
def waiter(token: str) -> str:
    do("a")
    app.tasks.create(token, leaf, {"token": f"{token}.0"}, blocks=[giveway.current().task])
    giveway.wait_for_blockers()
    do("b")
    return token


@app.flow(queue="three", retries=1, backoff=0.02)
def napper(token: str) -> str:
    do("a")
    if giveway.current().attempt == 1:
        raise ConnectionError("planned")
    giveway.sleep(0.05, release=True)
    got("b", script("b"))
    return token


@app.flow(queue="three")
async def forked(token: str) -> str:
    async def branch(step):
        got(step, await effect.acall(step))

    await asyncio.gather(branch("a"), branch("b"))
    return token


def start(chance, token):
    flow = chance.choice([leaf, keyed, keyed, parent, waiter, napper, forked])
    params = {"token": token, **({"shop": chance.randrange(2)} if flow is keyed else {})}
    if flow is waiter:
        return app.tasks.create(token, flow, params).dispatch()
    if chance.random() < 0.3:
        flow = flow.options(idempotency_key=token)
        flow.start(**params)
    return flow.start(**params)


def be_a_client(name):
    chance = random.Random(name)
    for number in itertools.count():
        time.sleep(0.02)
        with suppress(giveway.StorageError, giveway.Refused):
            if len(app.runs(status="queued", limit=12)) == 12:
                continue
            run = start(chance, token := f"{name}-{number}")
            note("acknowledged", token=token, run=run.id)
            if chance.random() < 0.2:
                time.sleep(chance.random() / 10)
                note("stop", run=run.id)
                run.stop()
                with suppress(giveway.RunStopped, giveway.RunFailed, TimeoutError):
                    run.result(timeout=0.3)
                run.retry()


if __name__ == "__main__":
    if sys.argv[1] == "client":
        be_a_client(sys.argv[2])
    try:
        app.start_worker()
    except giveway.StorageError as error:
        sys.exit(str(error))  # the database was down when this process began
    threading.Event().wait()

"""Real processes that race, drain, fork and get killed."""

import os
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from functools import partial

import psutil
import pytest
from support.observing import one_after_another
from support.waiting import LIMIT, reaches, until

import giveway

FLOWS = """
import os, sys, time
from pathlib import Path
import giveway

app = giveway.App()

def note(text):
    with open("trace", "a") as trace:
        trace.write(f"{text} {os.getpid()}\\n")

@app.step
def work(name: str, gate: str = "") -> str:
    note(f"begin:{name}")
    while gate and not Path(gate).exists():
        giveway.sleep(0.005)
    time.sleep(0.002)
    note(f"end:{name}")
    return name

@app.flow
def three_steps(name: str) -> str:
    return work(f"{name}1") + work(f"{name}2", "gate") + work(f"{name}3")

@app.flow
def one_step(name: str) -> str:
    return work(name)

@app.flow
def poison():
    work("poison")
    os._exit(9)

def burst(starter, count):
    Path(f"ready-{starter}").touch()
    while not Path("go").exists():
        time.sleep(0.005)
    runs = [one_step.start(f"{starter}-{n}") for n in range(count)]
    assert giveway.gather(runs) == [f"{starter}-{n}" for n in range(count)]
"""


@pytest.fixture
def site(site):
    site.write("flows.py", FLOWS)
    return site


@pytest.fixture
def start(site):
    """Starts a flow of the site from here, by way of a stand-in with the same name."""

    def start(flow, *name):
        function = (lambda name: None) if name else (lambda: None)
        return site.app.flow(name=flow)(function).start(*name)

    return start


def trace(site):
    """What the steps noted, and in which process."""
    path = site.folder / "trace"
    lines = path.read_text().splitlines() if path.exists() else []
    return [(text, int(pid)) for text, pid in map(str.split, lines)]


def begun(site):
    return [text.removeprefix("begin:") for text, _ in trace(site) if text.startswith("begin:")]


def process_in(site, step):
    return until(lambda: dict(trace(site)).get(f"begin:{step}"), f"{step} to begin")


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_workers_run_resumes_after_its_last_step_and_frees_its_slot(site, start):
    first, second = start("three_steps", "a"), start("three_steps", "b")
    worker = site.spawn("worker")
    child = process_in(site, "a2")
    worker.kill()
    until(lambda: is_dead(child), "the child process to die with its supervisor")
    site.write("gate", "")
    site.spawn("worker")
    assert giveway.gather([first, second]) == ["a1a2a3", "b1b2b3"]
    assert begun(site) == ["a1", "a2", "a2", "a3", "b1", "b2", "b3"]
    assert one_after_another(first, second)


def test_a_step_in_flight_outlives_the_schedulers_process(site, start):
    scheduler = site.spawn("worker", "--queue", "one_step")
    assert start("one_step", "probe").result() == "probe"
    run = start("three_steps", "a")
    site.spawn("worker", "--queue", "three_steps")
    process_in(site, "a2")
    scheduler.kill()
    site.write("gate", "")
    assert run.result() == "a1a2a3"
    assert begun(site) == ["probe", "a1", "a2", "a3"]
    assert "worker_lost" not in [event.kind for event in run.events()]


@pytest.mark.parametrize("in_time", [True, False])
def test_sigterm_gives_a_step_its_grace_and_begins_no_other(site, start, in_time):
    run = start("three_steps", "a")
    worker = site.spawn("worker", "--grace", LIMIT if in_time else 0)
    process_in(site, "a2")
    behind = start("three_steps", "b")
    worker.terminate()
    until(lambda: behind.why().cause == "no_worker", "the drain to begin")
    if in_time:
        site.write("gate", "")
    assert worker.wait(LIMIT) == 0
    assert [step["name"] for step in run.steps()] == ["work#1", "work#2"][: 1 + in_time]
    assert begun(site) == ["a1", "a2"]
    assert (run.status, run.why().cause) == ("blocked", "no_worker")


def test_a_run_that_keeps_killing_embedded_workers_is_failed_and_others_go_on(site, start):
    bystander, guilty = start("three_steps", "a"), start("poison")
    script = "import flows, time\nwith flows.app.worker(): time.sleep(600)"

    def has_ended(worker):
        if any(event.kind == "worker_lost" for event in bystander.events()):
            site.write("gate", "")
        return worker.poll() is not None or guilty.status == "failed"

    while guilty.status != "failed":
        worker = site.python("-c", script)
        until(partial(has_ended, worker))
    assert "Its worker died 5 times" in guilty.info()["error"]
    assert bystander.result() == "a1a2a3"
    assert begun(site).count("poison") == 1


@pytest.mark.on()
def test_a_file_that_no_longer_imports_strands_no_other_run(site):
    source = "import giveway\napp = giveway.App()\n@app.flow(queue='q')\ndef {0}(): return '{0}'\n"
    (site.folder / "flows.py").unlink()
    for name in "abc":
        site.write(f"flows/{name}.py", source.format(name))
    broken = site.app.run(site.json("start", "a")["id"])
    sound = [site.app.flow(name=name, queue="q")(lambda: None).start() for name in "bc"]
    site.write("flows/a.py", "import no_such_module\n" + source.format("a"))
    site.spawn("worker")
    assert giveway.gather(sound) == ["b", "c"]
    assert (broken.status, broken.why().cause) == ("queued", "import_error")
    assert "no_such_module" in str(broken.why())


@pytest.mark.on("sqlite")
def test_a_burst_on_a_locked_database_keeps_the_limit_and_loses_nothing(site):
    """Three workers, four starters, and another program that holds the write lock meanwhile."""
    for _ in range(3):
        site.spawn("worker")
    starters = [site.python("-c", f"import flows; flows.burst({n}, 13)") for n in range(4)]
    until(lambda: len(list(site.folder.glob("ready-*"))) == 4, "the starters")
    until(lambda: len(list(site.folder.parent.glob("*-run/worker-*.lock"))) == 3, "the workers")
    with closing(sqlite3.connect(site.db, timeout=LIMIT, isolation_level=None)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        site.write("go", "")
        time.sleep(3)  # the fault itself, and no wait for anything
        intruder.execute("COMMIT")
    assert [starter.wait(LIMIT) for starter in starters] == [0] * 4
    names = begun(site)
    assert Counter(names) == {f"{starter}-{n}": 1 for starter in range(4) for n in range(13)}
    in_turn = [f"{mark}:{name}" for name in names for mark in ("begin", "end")]
    assert [text for text, _ in trace(site)] == in_turn


FORKING = """
import multiprocessing, os, time
from flows import app, giveway, note, one_step

def square(number):
    print("in a process of its own")
    return number * number

@app.flow
def squares() -> list[int]:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(app_square, range(4))

@app.step
def stepwise(number: int) -> int:
    return square(number)

def app_square(number):
    return stepwise(number)

with app.worker():
    assert squares() == [0, 1, 4, 9]
    if os.fork() == 0:
        note(f"begin:forked-{one_step('called')}")
        while not os.path.exists("gate"):
            time.sleep(0.01)
        os._exit(0)
    time.sleep(3600)
"""


def test_a_forked_child_can_use_the_app_and_keeps_nothing_of_its_parents(site):
    parent = site.python(site.write("forking.py", FORKING))
    try:
        process_in(site, "forked-called")
        parent.kill()
        parent.wait()
        # This needs the scheduler's lock and socket, which the live child must not hold.
        assert site.app.flow(name="here")(lambda: os.getpid())() == os.getpid()
    finally:
        site.write("gate", "")


def test_ctrl_c_stops_the_run_of_a_plain_call(site):
    script = (
        "import flows, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "flows.three_steps('a')"
    )
    caller = site.python("-c", script)
    process_in(site, "a2")
    caller.send_signal(signal.SIGINT)
    [run] = site.app.runs()
    until(lambda: run.status != "running")
    site.write("gate", "")
    reaches(run, "stopped")
    assert caller.wait(LIMIT) == -signal.SIGINT
    assert "a3" not in begun(site)

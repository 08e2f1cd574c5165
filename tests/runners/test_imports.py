"""What the flows' import leaves behind, and edits of the flows under a running worker."""

import hashlib
import hmac
import resource

import psutil
import pytest
from support.server import Server
from support.waiting import reaches, until

import giveway

HEAD = """
import os, pathlib, giveway
app = giveway.App()

def wait_for(gate):
    pathlib.Path(f"began-{giveway.current().run_id}").touch()
    while not pathlib.Path(gate).exists():
        giveway.sleep(0.005)
wait_for = app.step(wait_for)
"""
ECHO = """
import socket, threading
ours, theirs = socket.socketpair()
def echo():
    while data := theirs.recv(100):
        theirs.sendall(b"%d" % os.getpid())
threading.Thread(target=echo, daemon=True).start()
def use():
    ours.sendall(b"who")
    return int(ours.recv(100)) == os.getpid()
"""
LEFT_BEHIND = {
    "a connection": ECHO,
    "a thread": """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
def use():
    return pool.submit(os.getpid).result(timeout=30) == os.getpid()
""",
    "flows.py open": """
source = open(__file__, "rb", buffering=0)
def use():
    return source.read(7) == b"\\nimport"
""",
}
USING = """
@app.flow(slots=3, version="{version}")
def job(gate: str = ".") -> list:
    wait_for(gate)
    return [use(), "{version}"]
"""


def says(worker, text, times=1):
    until(lambda: worker.log.read_text().count(text) >= times, f"the worker to say {text!r}")


def at_once(place, count, gate):
    runs = place.start_many("job", [{"gate": gate}] * count)
    until(lambda: all((place.folder / f"began-{run.id}").exists() for run in runs))
    place.open(gate)
    return giveway.gather(runs)


@pytest.mark.parametrize("left", LEFT_BEHIND)
def test_runners_import_for_themselves_what_a_fork_would_break(place, left):
    place.write("flows.py", HEAD + LEFT_BEHIND[left] + USING.format(version=1))
    says(place.work(), f"{left}, so each runner imports them itself")
    assert at_once(place, 3, "gate") == [[True, "1"]] * 3


def test_such_runners_import_the_last_good_text(place):
    place.write("echoing.py", "import os\n" + ECHO)
    place.write("flows.py", HEAD + "from echoing import use" + USING.format(version=1))
    worker = place.work()
    place.write("echoing.py", "import no_such_module")
    says(worker, "Its last good code goes on.")
    assert at_once(place, 3, "gate") == [[True, "1"]] * 3


def test_flows_that_cannot_be_imported_twice_are_forked_all_the_same(place):
    once = "import socket\nport = socket.socket(socket.AF_UNIX)\nport.bind('port')\nuse = bool\n"
    place.write("flows.py", HEAD + once + USING.format(version=1))
    worker = place.work()
    assert place.start("job").result() == [False, "1"]
    says(worker, "cannot be imported a second time")


def test_a_seed_holds_for_the_first_runner_and_exit_handlers_spare_what_is_shared(place):
    seeded = """
import random, tempfile
random.seed(7)
scratch = tempfile.TemporaryDirectory(dir=".", prefix="scratch")
use = random.random
"""
    place.write("flows.py", HEAD + seeded + USING.format(version=1))
    worker = place.work("process", "--max-runners", 1)
    assert place.start("job").result()[0] == pytest.approx(0.3238327648)
    worker.terminate()
    assert worker.wait() == 0
    assert list(place.folder.glob("scratch*"))


def test_a_killed_template_is_replaced_and_its_runs_go_on(place):
    place.write("flows.py", HEAD + "use = os.getppid" + USING.format(version=1))
    place.work()
    held = place.start("job", gate="gate")
    template = place.runner_of(held).parent()
    template.kill()
    says(place.worker, "Reloaded.")
    assert place.start("job").result()[0] != template.pid
    place.open("gate")
    held.result()
    assert "worker_lost" not in [event.kind for event in held.events()]


def test_an_import_that_hangs_ends_with_its_supervisor(place):
    place.write("flows.py", "import pathlib, time; pathlib.Path('began').touch(); time.sleep(600)")
    worker = place.spawn("worker")
    until((place.folder / "began").exists)
    (template,) = psutil.Process(worker.pid).children()
    worker.kill()
    until(lambda: not template.is_running() or template.status() == psutil.STATUS_ZOMBIE)


VERSIONED = """
@app.flow(version="{version}")
def job() -> str:
    giveway.ask("Go on?")
    return "{version}"
"""


@pytest.mark.on()
def test_old_code_serves_the_runs_of_its_version_and_then_retry_latest_does(place):
    place.write("flows.py", HEAD + VERSIONED.format(version=1))
    worker = place.work()
    old, stranded = place.start("job"), place.start("job")
    reaches(old, "needs_you")
    place.write("flows.py", HEAD + VERSIONED.format(version=2))
    says(worker, "Reloaded.")
    old.answer(True)
    assert old.result() == "1"
    reaches(stranded, "needs_you")
    worker.terminate()
    worker.wait()
    place.work()
    stranded.answer(True)
    assert f"giveway retry {stranded.id} --latest" in stranded.why().advice
    place.cli("retry", stranded.id, "--latest")
    assert stranded.result() == "2"


SERVED = """
import giveway
app = giveway.App("own.db")

@app.flow(cron="* * * * * *")
def tick() -> str:
    return "{word}"

@app.flow(webhook="HOOK")
def hook(body: str) -> str:
    return body + " {word}"

@app.on("load_failed")
def tell(event):
    open("told", "a").write(event.data["error"])
"""


def test_an_edit_that_does_not_load_stops_nothing_and_makes_no_second_database(place):
    del place.env["GIVEWAY_DB"]
    place.env["HOOK"] = "secret"
    app = giveway.App(place.folder / "own.db")
    place.write("flows.py", SERVED.format(word="good"))
    server = Server(place)
    signature = "sha256=" + hmac.new(b"secret", b"still", hashlib.sha256).hexdigest()

    def deliver():
        headers = {"X-Giveway-Signature": signature, "Connection": "close"}
        answer = server.api.post("/hooks/default/hook", content=b"still", headers=headers)
        return app.run(answer.raise_for_status().json()["id"]).result()

    place.write("flows.py", "import no_such_module\n" + SERVED.format(word="bad"))
    says(server.process, "does not load: line 1: ModuleNotFoundError")
    until(lambda: server.api.get("/healthz").json()["status"] == "degraded")
    until(lambda: (place.folder / "told").exists())
    assert deliver() == "still good"
    ticks = len(app.runs("tick"))
    until(lambda: len(app.runs("tick")) > ticks, "the schedule to go on")
    assert app.runs("tick")[0].result() == "good"
    assert "no_such_module" in server.api.ok("GET", "/projects/default/flows/hook")["import_error"]

    place.write("flows.py", SERVED.format(word="mended"))
    until(lambda: deliver() == "still mended")
    until(lambda: server.api.get("/healthz").json()["status"] == "ok")
    assert not (place.folder / ".giveway").exists()
    app.client.close()


def test_a_worker_waits_for_the_file_that_names_its_database(place):
    del place.env["GIVEWAY_DB"]
    place.write("flows.py", "import no_such_module\n" + SERVED.format(word="bad"))
    worker = place.spawn("worker")
    says(worker, "ModuleNotFoundError")
    place.write("flows.py", SERVED.format(word="good"))
    says(worker, "Flows: hook, tick.")
    assert not (place.folder / ".giveway").exists()


SUBSCRIBED = """
import os, signal, time
@app.flow(slots=4)
def quick(odd: bool = False) -> int:
    return os.getpid()

@app.on("run_ended", retries=2, backoff=0)
def hear(event):
    with open("heard", "a") as heard:
        print(event.run_id, "{version}", file=heard, flush=True)
        if event.run.info()["params"].get("odd"):
            os.kill(os.getpid(), signal.SIGKILL)
        while event.run_id == 3 and not os.path.exists("gate"):
            time.sleep(0.005)
"""


def heard(place):
    path = place.folder / "heard"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


@pytest.mark.on()
@pytest.mark.parametrize("by", ["a reload", "another worker"])
def test_a_subscribers_backlog_is_heard_once_and_in_order_across_a_deploy(place, by):
    place.write("flows.py", HEAD + SUBSCRIBED.format(version="old"))
    first = place.work()
    for _ in range(8):
        place.start("quick").result()
    until(lambda: len(heard(place)) == 3)
    if by == "a reload":
        place.write("flows.py", HEAD + SUBSCRIBED.format(version="new"))
        says(first, "Reloaded.")
    else:
        first.terminate()
        place.work()
    place.start("quick").result()
    place.open("gate")
    until(lambda: len(heard(place)) >= 9)
    assert [int(run_id) for run_id, _ in heard(place)] == list(range(1, 10))
    assert heard(place)[3][1] == ("new" if by == "a reload" else "old")


def test_a_subscriber_that_kills_its_process_uses_up_its_retries_and_harms_no_run(place):
    place.write("flows.py", HEAD + SUBSCRIBED.format(version="1"))
    worker = place.work()
    runner = place.start("quick", odd=True).result()
    says(worker, "subscriber list`.\nIts process ended with signal 9")
    place.start("quick").result()
    until(lambda: len(heard(place)) == 4)
    assert [run_id for run_id, _ in heard(place)] == ["1", "1", "1", "2"]
    assert psutil.pid_exists(runner)


MANY = """
import asyncio
inside = 0

@app.step
async def call() -> None:
    global inside
    inside += 1
    while inside < 300:
        await asyncio.sleep(0.1)

@app.flow(slots=300)
async def wide() -> None:
    await call()

@app.flow(slots=5)
async def approval() -> bool:
    async with asyncio.timeout(86400):
        return await giveway.aask("OK?", release=True)
"""


def test_hundreds_of_async_runs_execute_or_wait_within_few_descriptors(place):
    place.write("flows.py", HEAD + MANY)
    limited = f"import resource; resource.setrlimit({resource.RLIMIT_NOFILE}, (300, 300))"
    place.python("-c", f"{limited}\nfrom giveway.cli.main import main; main()", "worker")
    approvals = place.start_many("approval", [{}] * 150)
    assert giveway.gather(place.start_many("wide", [{}] * 300)) == [None] * 300
    until(lambda: len(place.app.runs(status="needs_you")) == 150)
    approvals[0].answer(True)
    assert approvals[0].result() is True

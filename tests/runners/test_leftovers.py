"""Settings, threads and half lines that the flows' import or a run leaves in its process."""

import pytest
from support.waiting import reaches, until

FLOWS = """
import io, logging, os, pathlib, signal, socket, sys, threading, time, giveway
from concurrent.futures import ThreadPoolExecutor

socket.setdefaulttimeout(0.01)
app = giveway.App()
pool = ThreadPoolExecutor(1)

@app.step
def pid() -> int:
    return pool.submit(os.getpid).result()

@app.flow
def slow() -> int:
    time.sleep(0.05)
    giveway.sleep(0.1)
    return pid()

@app.flow
def careless() -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    logging.disable()
    socket.setdefaulttimeout(7)
    return pid()

@app.flow
def careful() -> tuple[int, int, float]:
    logging.getLogger("mine").error("heard")
    try:
        giveway.sh("exit 3")
    except giveway.ShellFailed as error:
        return pid(), error.status, socket.getdefaulttimeout()

@app.flow
def leaving() -> int:
    def upload():
        while not pathlib.Path("gate").exists():
            time.sleep(0.005)
        pathlib.Path("uploaded").touch()
    threading.Thread(target=upload).start()
    return pid()

@app.flow
def printing() -> None:
    print("one", end="", flush=True)
    print(" line")
    out = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
    out.write("wrapped\\n")
    out.detach().flush()
    pid()
    with sys.stdout as same:
        print("half", end="", file=same)
    os._exit(1)
"""


@pytest.fixture
def start(place):
    place.write("flows.py", FLOWS)
    place.work()
    return place.start


@pytest.mark.parametrize("mode", ["process", "shared", "embedded"])
def test_a_default_timeout_for_sockets_is_not_taken_for_a_lost_connection(place, mode):
    place.write("flows.py", FLOWS)
    place.work(mode)
    run = place.start("slow")
    assert run.result()
    assert "worker_lost" not in [event.kind for event in run.events()]


def test_a_runs_signal_handlers_and_muted_logging_do_not_reach_the_next(place, start):
    until(lambda: len(place.runners()) == 5, "the spare runners and their template")
    first = start("careless").result()
    run = start("careful")
    assert list(run.result()) == [first, 3, 0.01]
    assert "heard" in [line["text"] for line in run.logs()]


def test_a_thread_that_a_run_leaves_finishes_beside_no_other_run(place, start):
    first = start("leaving").result()
    assert start("careless").result() != first
    place.open("gate")
    until((place.folder / "uploaded").exists, "the thread to finish")


def test_flushed_output_survives_a_crash(start):
    run = start("printing")
    reaches(run, "failed")
    assert [line["text"] for line in run.logs()][:3] == ["one line", "wrapped", "half"]

import logging
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass

import psutil
import pytest
from support.waiting import reaches, until

import giveway


@dataclass
class Point:
    x: int


class OutOfStock(Exception):
    pass


def test_a_process_step_behaves_as_a_thread_step_does(app, log_of):
    @app.step
    def double(number: int) -> int:
        return number * 2

    @app.step(on="process")
    def move(point: Point) -> Point:
        print("printed")
        logging.getLogger("shop").warning("logged")
        os.write(2, b"written\n")
        giveway.current().progress(1, 2)
        return Point(double(point.x))

    @app.step(on="process", retries=1, backoff=0)
    async def whereabouts() -> list:
        now = giveway.current()
        if now.attempt == 1:
            raise OSError
        return [os.getpid(), now.run_id, now.task.id, now.queue]

    @app.step(on="process")
    def pid() -> int:
        return os.getpid()

    @app.flow(queue="shop")
    async def job():
        return move(Point(2)) == Point(4), await whereabouts(), await pid.acall()

    with app.worker():
        task = app.tasks.create("Job", flow=job)
        run = task.dispatch()
        is_equal, (first_pid, *known), second_pid = run.result()
    assert is_equal
    assert known == [run.id, task.id, "shop"]
    assert os.getpid() != first_pid == second_pid
    assert not psutil.pid_exists(first_pid)
    expected = [("stderr", "written"), ("stdout", "printed"), ("warning", "logged")]
    assert sorted(log_of(run)) == expected


def test_errors_come_back_with_their_class_and_traceback(app, tmp_path):
    @app.step(on="process", retries=2, backoff=0)
    def attempt(how: str) -> object:
        with (tmp_path / how).open("a") as calls:
            calls.write("x")
        if how == "raise":
            raise OutOfStock("no pears", 3)
        if how == "fail":
            raise giveway.Fail("hopeless")
        return object()

    @app.flow
    def job(how: str):
        return attempt(how)

    @app.flow
    def careful():
        try:
            attempt("raise")
        except OutOfStock as error:
            return error.args

    with app.worker():
        assert careful() == ("no pears", 3)
        for how, message in [("raise", "no pears"), ("fail", "hopeless"), ("odd", "be stored")]:
            with pytest.raises(giveway.RunFailed, match=message) as failed:
                job(how)
            if how == "raise":
                assert 'raise OutOfStock("no pears", 3)' in failed.value.__notes__[0]
    calls = {how: len((tmp_path / how).read_text()) for how in ("raise", "fail", "odd")}
    assert calls == {"raise": 6, "fail": 1, "odd": 1}


def test_a_crash_fails_the_step_and_not_the_worker(app):
    @app.step(on="process")
    def crash(lock=None):
        os.kill(os.getpid(), signal.SIGKILL)

    @app.flow
    def job(with_lock: bool):
        crash(threading.Lock() if with_lock else None)

    with app.worker():
        with pytest.raises(giveway.RunFailed, match="crash#1 ended with signal 9"):
            job(False)
        with pytest.raises(giveway.RunFailed, match=r"cannot be sent to another process.*lock"):
            job(True)


def test_a_timeout_kills_a_step_that_nothing_could_interrupt(app, tmp_path):
    @app.step(on="process")
    def pid() -> int:
        return os.getpid()

    @app.step(on="process", timeout=0.2)
    def stuck():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)

    @app.flow
    def job():
        host = pid()
        try:
            stuck()
        except TimeoutError as error:
            return str(error), psutil.pid_exists(host)

    with app.worker(stop_grace=0.1):
        assert job() == ("step 'stuck' took more than 0.2 s", False)


def test_output_is_live_and_a_stop_runs_finally_blocks(app, log_of):
    @app.step(on="process")
    def patient():
        try:
            print("ready")
            time.sleep(600)
        finally:
            print("stopping:", giveway.current().stopping, file=sys.stderr)

    @app.flow
    def job():
        patient()

    with app.worker():
        run = job.start()
        until(lambda: log_of(run))
        run.stop()
        reaches(run, "stopped")
    assert log_of(run) == [("stdout", "ready"), ("stderr", "stopping: True")]


def test_an_unknown_place_is_refused(app):
    with pytest.raises(giveway.InvalidInput, match=r"on must be one of thread, process.*'gpu'"):
        app.step(on="gpu")(lambda: None)


SCRIPT = """
    from __future__ import annotations
    import os, threading, giveway, pydantic
    from dataclasses import dataclass
    from decimal import Decimal

    app = giveway.App()
    LOCK = {lock}

    class Unit(pydantic.BaseModel):
        factor: Decimal

    @dataclass
    class Size:
        bytes: int
        unit: Unit | None = None

    @app.step(on="process")
    def measure(size: Size, worker: int) -> Size:
        assert os.getpid() != worker
        return Size(size.bytes + bool(LOCK), Unit(factor="1.5"))

    @app.flow
    def job() -> int:
        return measure(Size(41), os.getpid()).bytes
"""


def test_a_script_needs_no_main_guard(site):
    site.write("script.py", SCRIPT.format(lock="True") + "\n    print(job())")
    process = site.python("script.py")
    assert process.wait() == 0
    assert process.log.read_text() == "42\n"


@pytest.mark.parametrize(
    ("file", "lock"), [("flows/my-jobs.py", "threading.Lock()"), ("flows/calendar.py", "True")]
)
def test_steps_of_flow_files_are_found_whatever_the_files_name(site, file, lock):
    site.write(file, SCRIPT.format(lock=lock))
    assert site.cli("run", "job").stdout.strip() == "42"


def test_steps_of_a_worker_process_can_use_a_pool_of_forks(site):
    site.write(
        "flows.py",
        """
        import multiprocessing, signal, giveway

        app = giveway.App()

        def dies_of_sigterm():
            return signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

        def pooled() -> bool:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply(dies_of_sigterm)

        @app.flow
        def job() -> list[bool]:
            return [app.step(on=place)(pooled)() for place in ("thread", "process")]
        """,
    )
    site.spawn("worker")
    assert site.app.run(site.json("start", "job")["id"]).result() == [True, True]

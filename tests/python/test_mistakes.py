"""A mistake gets an error that names its cause, and nothing is stored."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import pytest

import giveway


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda flow: flow.start(), "shop: Field required"),
        (lambda flow: flow.start(3), "shop: Input should be a valid string, not 3"),
        (lambda flow: flow.start("a", limit="few"), "limit: Input should be a valid integer"),
        (lambda flow: flow.start("a", limt=1), "Did you mean 'limit'"),
        (lambda flow: flow.start("a", 1, 2), "too many positional arguments"),
        (lambda flow: flow.start("a", shop="b"), "multiple values for argument 'shop'"),
        (lambda flow: flow.start_many(["a"]), "Item 0 .* Expected a dict"),
        (lambda flow: flow.start_many([{1: "a"}]), "no parameter of flow 'sync' named '1'"),
        (lambda flow: flow.options(priorty=1).start("a"), "Did you mean 'priority'"),
        (lambda flow: flow.options(delay=-1).start("a"), "delay must be a number of seconds"),
        (lambda flow: giveway.gather([flow]), "gather takes runs"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_wrong_start_is_refused(app, call, message):
    @app.flow
    def sync(shop: str, limit: int = 10):
        pass

    with pytest.raises(giveway.InvalidInput, match=message):
        call(sync)
    assert app.runs() == []


@pytest.mark.parametrize(
    ("options", "function", "message"),
    [
        ({"slot": 2}, lambda: None, "Did you mean 'slots'"),
        ({"slots": -1}, lambda: None, "slots must be a whole number"),
        ({"on_busy": "drop"}, lambda: None, "one of queue, skip, latest, replace"),
        ({"key": "{shp}"}, lambda shop: None, "Did you mean 'shop'"),
        ({}, lambda *shops: None, "stored by name"),
        ({}, lambda: (yield), "is a generator"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_wrong_definition_is_refused(app, options, function, message):
    with pytest.raises(giveway.InvalidInput, match=message):
        app.flow(**options)(function)
    assert app.flows == {}


@pytest.mark.parametrize("call", [giveway.current, giveway.wait_for_blockers, giveway.run_steps])
def test_what_only_a_run_can_call_says_so_elsewhere(call):
    with pytest.raises(giveway.GivewayError, match=rf"giveway\.{call.__name__}\(\).* flow"):
        call()


def test_an_unknown_run_or_task_is_named(app):
    with pytest.raises(giveway.NotFound, match="no run 9"):
        app.run(9)
    with pytest.raises(giveway.NotFound, match="no task 9"):
        app.tasks.get(9)


@pytest.mark.usefixtures("working")
class TestInsideARun:
    def test_a_step_cannot_wait_for_a_run(self, app, echo):
        waiting = app.step(name="waiting")(lambda: echo.start().result())
        with pytest.raises(giveway.RunFailed, match="A step cannot wait for a run"):
            app.flow(name="flow")(lambda: waiting())()

    def test_an_async_flow_must_await_its_waits(self, app):
        @app.flow
        async def flow():
            giveway.sleep(1)

        with pytest.raises(giveway.RunFailed, match=r"use `await asleep\(\.\.\.\)`"):
            flow()

    def test_a_step_cannot_be_called_on_another_thread(self, app):
        step = app.step(name="step")(threading.get_ident)

        @app.flow
        def flow():
            with ThreadPoolExecutor(1) as pool:
                pool.submit(copy_context().run, step).result()

        with pytest.raises(giveway.RunFailed, match="on the flow's own thread"):
            flow()

    def test_only_a_step_can_answer_another_run(self, app):
        run = app.flow(name="asker")(lambda: giveway.ask("Well?")).start()
        with pytest.raises(giveway.RunFailed, match="Answer from a step"):
            app.flow(name="flow")(lambda: run.answer(True))()


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text(text := "sku,price\n" * 200)
    flow = giveway.App(path).flow(name="flow")(lambda: None)
    with pytest.raises(giveway.StorageError, match=r"orders\.csv is not a giveway database"):
        flow.start()
    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])


def test_a_folder_is_no_database(tmp_path):
    with pytest.raises(giveway.StorageError, match="Check that it is a file"):
        giveway.App(tmp_path).runs()


def test_a_newer_database_is_refused(app, db):
    with app.client.db.writing() as sql:
        sql.run("UPDATE giveway_meta SET value = '999' WHERE name = 'format'")
    with pytest.raises(giveway.StorageError, match="newer"):
        giveway.App(db).runs()


def test_a_worker_that_cannot_listen_says_so_and_keeps_no_lock(tmp_path):
    app = giveway.App(tmp_path / "own.db")
    flow = app.flow(name="flow")(lambda: "ran")
    (in_the_way := tmp_path / "own.db-run" / "scheduler.sock").mkdir(parents=True)
    with pytest.raises(giveway.StorageError, match=r"scheduler\.sock cannot be"), app.worker():
        pass
    in_the_way.rmdir()
    assert flow() == "ran"
    app.client.close()


TYPED = """\
from typing import assert_type
import giveway

app = giveway.App()

@app.step(retries=2)
def fetch(shop: str) -> list[int]:
    return [len(shop)]

@app.flow(queue="erp")
def push(order: int) -> str:
    return str(order)

@app.flow
async def sync(shop: str) -> int:
    assert_type(await fetch.acall(shop), list[int])
    return 1

assert_type(push.start(1).result(), str)
assert_type(push.options(priority=1)(order=1), str)
assert_type(sync.start("acme"), giveway.Run[int])
assert_type(giveway.gather([push.start(n) for n in fetch("acme")]), list[str])
assert_type(giveway.ask("How many?", int), int)
push.start("one")  # wrong
push.start(ordr=1)  # wrong
push.options(priority="high")  # wrong
fetch(1)  # wrong
"""


def test_a_type_checker_sees_parameters_and_results(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    # Only giveway's own hints matter here, and reading those of its libraries takes long.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nmypy_path = {Path(giveway.__file__).parents[1]}\n"
        "no_site_packages = True\nignore_missing_imports = True\ncache_dir = /dev/null\n"
        "[mypy-giveway.*]\nignore_errors = True\n"
    )
    command = [sys.executable, "-m", "mypy", "typed.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    refused = {int(line) for line in re.findall(r"^typed\.py:(\d+): error", report, re.MULTILINE)}
    wrong = {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert refused == wrong, report

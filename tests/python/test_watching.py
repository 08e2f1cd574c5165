"""What can be seen of a run: its log, its progress, and why it waits."""

import asyncio
import logging
import re
import sys

import pytest
from support.waiting import reaches, until

import giveway


def lines(run):
    return [(line["step"], line["source"], line["text"]) for line in run.logs()]


def test_prints_and_log_records_are_kept_once_across_a_replay(app):
    @app.step
    def noisy():
        print("one", end=" ")
        print("line", file=sys.stdout)
        print("trouble", file=sys.stderr)
        logging.getLogger("shop").warning("%d left", 3)

    @app.flow
    def flow():
        print("before")
        noisy()
        print("between")
        giveway.ask("Go on?")
        print("unfinished", end="")

    with app.worker():
        run = flow.start()
        reaches(run, "needs_you")
    run.answer(True)
    with app.worker():
        run.result()
    assert lines(run) == [
        (None, "stdout", "before"),
        ("noisy#1", "stdout", "one line"),
        ("noisy#1", "stderr", "trouble"),
        ("noisy#1", "warning", "3 left"),
        (None, "stdout", "between"),
        (None, "stdout", "unfinished"),
    ]


def test_concurrent_runs_and_steps_keep_their_own_lines(app):
    @app.step
    async def say(word: str):
        print(word, end="")
        await asyncio.sleep(0)
        print("!")

    @app.flow(slots=4)
    async def flow(name: str):
        await asyncio.gather(say(f"{name} a"), say(f"{name} b"))

    with app.worker():
        runs = flow.start_many([{"name": name} for name in "wxyz"])
        giveway.gather(runs)
    for name, run in zip("wxyz", runs, strict=True):
        for step, word in (("say#1", "a"), ("say#2", "b")):
            assert "".join(text for its, _, text in lines(run) if its == step) == f"{name} {word}!"


def test_a_step_in_flight_shows_its_name_output_and_progress(app, latch):
    gate = latch()

    @app.step
    def load():
        print("loading")
        giveway.current().progress(3, 10)
        gate.hold()
        giveway.current().progress(10, 10)

    with app.worker():
        run = app.flow(name="flow")(lambda: load()).start()
        until(lambda: run.info()["progress"] == {"done": 3, "total": 10})
        assert (run.info()["step"], lines(run)) == ("load#1", [("load#1", "stdout", "loading")])
        gate.open()
        run.result()
    assert (run.info()["step"], run.info()["progress"]) == (None, {"done": 10, "total": 10})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_failure_shows_the_users_frames_and_no_others(app, is_async):
    @app.step
    def divide():
        return 1 / 0

    async def awaiting():
        await divide.acall()

    with pytest.raises(giveway.RunFailed) as caught:
        app.flow(name="flow")(awaiting if is_async else lambda: divide())()
    error = app.run(caught.value.run_id).info()["error"]
    assert error.startswith("ZeroDivisionError: division by zero\n\n")
    assert "return 1 / 0" in error
    assert set(re.findall(r'File "(.*)"', error)) == {__file__}


def test_why_names_a_missing_worker(echo):
    why = echo.start().why()
    assert (why.cause, why.advice) == ("no_worker", "Run `giveway worker`.")


@pytest.mark.usefixtures("working")
class TestWhy:
    def test_it_follows_the_chain_down_to_what_executes(self, app, holding, echo):
        child, _ = holding(queue="elsewhere")
        parent = app.flow(name="parent", queue="q")(lambda: child()).start()
        reaches(parent, "blocked")
        queued = echo.start()
        why = queued.why()
        assert [link.run_id for link in why.chain] == [queued.id, parent.id, app.runs(child)[0].id]
        assert why.cause == "executing"
        assert "lends its slot only to work that it needs" in str(why)

    @pytest.mark.parametrize(
        ("wait", "cause", "words"),
        [
            (lambda: giveway.ask("Well?"), "person", "answer its question"),
            (lambda: giveway.sleep(3600), "timer", "sleeps until"),
        ],
    )
    def test_a_wait(self, app, wait, cause, words):
        run = app.flow(name="flow")(wait).start()
        until(lambda: run.status != "running")
        assert run.why().cause == cause
        assert words in str(run.why())

    def test_a_delay(self, echo):
        assert echo.options(delay=3600).start().why().cause == "timer"

    def test_a_flow_on_hold(self, echo):
        echo.pause()
        why = echo.start().why()
        assert (why.cause, why.advice) == ("on_hold", "Run `giveway resume echo`.")

    def test_a_queue_with_no_slots(self, app, echo):
        app.set_slots("q", 0)
        why = echo.start().why()
        assert (why.cause, why.advice) == ("no_slots", "Run `giveway slots q 1`.")

    def test_a_task_that_nobody_has_started(self, app, echo):
        first = app.tasks.create("First", echo)
        why = app.tasks.create("Second", echo, follows=[first]).dispatch().why()
        assert (why.cause, why.chain[-1].task_id) == ("unstarted_task", first.id)

    def test_a_run_that_has_ended(self, echo):
        run = echo.start()
        run.result()
        assert (run.why().cause, run.why().advice) == ("ended", None)

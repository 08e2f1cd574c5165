"""Stopping runs and flows, and timeouts."""

import asyncio
import threading
import time

import pytest
from support.observing import has_begun, one_after_another
from support.waiting import reaches, until

import giveway

pytestmark = pytest.mark.usefixtures("working")


@pytest.fixture
def stuck():
    """`stuck.call()` stays in one C call, which no interrupt reaches, until it is released."""

    class Stuck:
        entered, _lock = threading.Event(), threading.Lock()
        release = _lock.release

        def call(self):
            self.entered.set()
            self._lock.acquire()

    Stuck._lock.acquire()
    yield Stuck()
    if Stuck._lock.locked():
        Stuck.release()


def spin():
    while True:
        time.sleep(0.002)


@pytest.mark.on()
def test_stop_flow_ends_the_going_run_and_empties_the_queue(holding):
    flow, _ = holding()
    runs = [flow.start() for _ in range(3)]
    flow.stop()
    errors = giveway.gather(runs, return_exceptions=True)
    assert [type(error) for error in errors] == [giveway.RunStopped] * 3
    assert [has_begun(run) for run in runs] == [True, False, False]
    assert flow.status == "idle"


@pytest.mark.on()
def test_a_parent_hears_that_its_queued_child_was_removed(app, echo):
    @app.flow
    def parent() -> str:
        try:
            return str(echo())
        except giveway.RunStopped as stopped:
            return f"lost {stopped.run_id}"

    echo.pause()
    run = parent.start()
    reaches(run, "blocked")
    echo.stop()
    assert run.status != "blocked"
    assert run.result() == f"lost {app.runs(echo)[0].id}"


def test_a_stopped_parent_keeps_its_slot_until_its_child_has_ended(app, echo, stuck):
    slow_to_stop, went_on = app.step(stuck.call), []

    @app.flow(queue="q")
    def child():
        slow_to_stop()

    @app.flow(queue="q")
    def parent():
        try:
            child()
        except Exception:
            went_on.append(True)

    holder, unrelated = parent.start(), echo.start()
    until(stuck.entered.is_set)
    holder.stop()
    [borrower] = app.runs(child)
    assert [run.status for run in (holder, borrower)] == ["stopping", "stopping"]
    assert not holder.info()["executing"]
    assert (unrelated.status, unrelated.why().cause) == ("queued", "stopping")
    stuck.release()
    unrelated.result()
    assert one_after_another(holder, unrelated)
    assert one_after_another(borrower, unrelated)
    assert borrower.info()["stop_reason"] == f"its parent, run {holder.id}, was stopped"
    assert not went_on


def test_detached_children_and_those_of_a_done_parent_go_on(app, holding):
    child, gate = holding()

    @app.flow(slots=2)
    def parent(detached: bool):
        child.options(detached=detached).start()
        if detached:
            giveway.sleep(3600)

    parent(False)
    sleeper = parent.start(True)
    reaches(sleeper, "blocked")
    sleeper.stop()
    gate.open()
    assert giveway.gather(app.runs(child)) == ["", ""]


def test_a_step_is_told_and_then_interrupted(app):
    seen = []

    @app.step
    def stubborn():
        seen.append("began")
        try:
            until(lambda: giveway.current().stopping)
            spin()
        except KeyboardInterrupt:
            seen.append(f"interrupted, stopping={giveway.current().stopping}")
            raise

    @app.flow
    def flow():
        try:
            stubborn()
        finally:
            app.step(seen.append)("a further step")

    run = flow.start()
    until(lambda: seen)
    run.stop()
    with pytest.raises(giveway.RunStopped, match="stopped by"):
        run.result()
    assert seen == ["began", "interrupted, stopping=True", "a further step"]


def test_a_flow_that_swallows_its_stop_is_stopped_all_the_same(app):
    began = threading.Event()

    @app.flow
    def flow() -> str:
        try:
            began.set()
            spin()
        except BaseException:
            return "survived"

    run = flow.start()
    until(began.is_set)
    run.stop()
    reaches(run, "stopped")
    assert run.info()["result"] is None


@pytest.mark.parametrize("ignored", [0, 1])
def test_an_async_step_is_cancelled(app, ignored):
    seen = []

    @app.step
    async def slow():
        seen.append("began")
        for _ in range(ignored + 1):
            try:
                await asyncio.sleep(3600)
            except asyncio.CancelledError:
                seen.append("cancelled")
        raise asyncio.CancelledError

    @app.flow
    async def flow():
        await slow()

    run = flow.start()
    until(lambda: seen)
    run.stop()
    reaches(run, "stopped")
    assert seen == ["began"] + ["cancelled"] * (ignored + 1)


def test_stopping_an_async_flow_with_steps_in_flight_reports_no_fault(app, caplog):
    began = []

    @app.step
    def busy():
        began.append(True)
        until(lambda: giveway.current().stopping)
        raise InterruptedError

    @app.flow
    async def flow():
        await asyncio.gather(busy.acall(), busy.acall(), giveway.asleep(3600))

    run = flow.start()
    until(lambda: len(began) == 2)
    run.stop()
    reaches(run, "stopped")
    assert caplog.records == []


def test_an_async_flow_keeps_its_slot_while_one_of_its_threads_is_stuck(app, stuck):
    interrupted = threading.Event()

    @app.step
    def busy():
        try:
            spin()
        finally:
            interrupted.set()

    @app.flow
    async def flow():
        await asyncio.gather(app.step(stuck.call).acall(), busy.acall(), giveway.asleep(3600))

    run = flow.start()
    until(stuck.entered.is_set)
    run.stop()
    until(interrupted.is_set)
    with pytest.raises(TimeoutError):
        run.result(timeout=0.3)
    stuck.release()
    reaches(run, "stopped")


@pytest.mark.parametrize("how", ["def", "thread", "async def"])
def test_a_step_times_out_and_is_tried_again(app, how):
    attempts = []

    def blocking():
        attempts.append(giveway.current().attempt)
        spin()

    async def awaiting():
        attempts.append(giveway.current().attempt)
        await asyncio.sleep(3600)

    body = awaiting if how == "async def" else blocking
    slow = app.step(name="slow", timeout=0.02, retries=1, backoff=0)(body)

    async def awaited():
        await slow.acall()

    flow = app.flow(name="flow")((lambda: slow()) if how == "def" else awaited)
    with pytest.raises(giveway.RunFailed, match=r"TimeoutError: step 'slow' took more than 0\.02"):
        flow()
    assert attempts == [1, 2]


def test_a_run_times_out_and_stops_its_children(app, holding):
    child, _ = holding()

    @app.flow(timeout=0.5)
    def endless():
        child.start()
        spin()

    with pytest.raises(giveway.RunFailed, match=r"0\.5 s"):
        endless()
    assert app.runs(child)[0].status == "stopped"


def test_time_spent_paused_does_not_count_against_a_runs_timeout(app):
    @app.flow(timeout=0.7)
    def patient() -> str:
        giveway.sleep(0.8)
        return "rested"

    assert patient() == "rested"


def test_a_wait_times_out_and_leaves_the_other_run_going(app, holding):
    child, gate = holding()

    @app.flow
    def parent() -> str:
        run = child.start("late")
        with pytest.raises(TimeoutError, match=f"Run {run.id} has not ended"):
            run.result(timeout=0.02)
        with pytest.raises(TimeoutError, match="Nobody answered"):
            giveway.ask("Anyone?", timeout=0.02)
        gate.open()
        return run.result()

    assert parent() == "late"

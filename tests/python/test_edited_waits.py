"""A deploy that adds, removes or changes a wait gives a live wait's own end, or a mismatch."""

import asyncio
import inspect
import random
import time
from contextlib import suppress

import pytest
from support.waiting import reaches, until

import giveway
from giveway import aask, ask, asleep, sleep
from giveway.testing import Harness

DAY = 86_400
MISMATCH = "no longer fits"


@pytest.fixture
def harness(app):
    with Harness(app) as harness:
        yield harness


@pytest.fixture
def deploy(app, harness):
    """Starts a flow with one body, and a day later replaces it with another."""

    def deploy(before, after, meanwhile=lambda run: None):
        bodies = [before]

        async def awaiting():
            return await bodies[-1]()

        is_async = inspect.iscoroutinefunction(before)
        run = app.flow(name="flow")(awaiting if is_async else lambda: bodies[-1]()).start()
        harness.advance(DAY)
        meanwhile(run)
        harness.run_until_idle()
        bodies.append(after)
        harness.restart()
        return run

    return deploy


def days_until_done(harness, run):
    began = harness.now
    run.result()
    return 1 + round((harness.now - began).total_seconds() / DAY)


@pytest.fixture
def play(app):
    """Makes a body from words: lengths to sleep, and names of steps."""
    steps = {name: app.step(name=name)(lambda: None) for name in "ab"}

    def play(words):
        def body():
            for word in words.split():
                steps[word]() if word in steps else sleep(word)

        return body

    return play


@pytest.mark.parametrize(
    ("before", "after", "days"),
    [
        ("7d", "3d", 7),
        ("7d", "9d", 7),
        ("7d", "7d 1d", 8),
        ("7d", "7d a 7d", 14),
        ("a 7d", "a b 7d", 7),
        ("a 7d b 2d", "b 7d a 2d", 9),
        ("1s 7d", "7d", 7),
        ("1s a 7d b 2d", "a 7d b 2d", 9),
        ("1s 2s a 7d b 2d", "a 7d b 2d", 9),
        ("a 1h a 1h a 7d", "a a 1h a 1h a 7d", None),
        ("7d", "1s 7d", None),
        ("a 7d", "a 1s b 7d", None),
        ("a 7d", "7d a 7d", None),
        ("1h 7d", "1s 2s 1h 7d", None),
        ("1h 7d", "7d 1h", None),
    ],
)
def test_sleeps(harness, deploy, play, before, after, days):
    run = deploy(play(before), play(after))
    if days is None:
        with pytest.raises(giveway.RunFailed, match=MISMATCH):
            run.result()
    else:
        assert days_until_done(harness, run) == days


def test_undoing_the_edit_lets_a_retry_go_on_without_sleeping_again(harness, deploy):
    added = [1]
    run = deploy(lambda: sleep("7d"), lambda: [*map(sleep, added), sleep("7d")])
    with pytest.raises(giveway.RunFailed, match="undo the edit"):
        run.result()
    added.clear()
    assert days_until_done(harness, run.retry()) == 1


@pytest.mark.parametrize("added", [[], ["1s"]])
def test_a_sleep_until_a_moment_ends_then(harness, deploy, added):
    end = harness.now.timestamp() + 7 * DAY

    def until_then():
        sleep(end - harness.now.timestamp())

    run = deploy(until_then, lambda: [*map(sleep, added), until_then()])
    assert days_until_done(harness, run) == 7


def test_sleeps_of_random_lengths_still_replay(harness, deploy, play):
    def poll():
        for _ in range(30):
            play("a")()
            sleep(3600 + random.random())

    run = deploy(poll, poll)
    assert run.result() is None
    assert len(run.steps()) == 60


def beside_a_question(*lengths):
    """The answer makes the run replay while its sleep is open."""

    async def body():
        async def sleeps():
            for length in lengths:
                await asleep(length() if callable(length) else length)

        await asyncio.gather(sleeps(), aask("Awake?"))

    return body


@pytest.mark.parametrize(
    ("before", "after"), [(["1s", "7d"], ["7d"]), (["7d"], ["2d"]), (["7d"], ["7d"])]
)
def test_an_open_sleep_keeps_its_end(harness, deploy, before, after):
    run = deploy(beside_a_question(*before), beside_a_question(*after))
    run.answer(True)
    assert days_until_done(harness, run) == 7


def test_a_sleep_added_before_an_open_one_is_a_mismatch(deploy):
    run = deploy(beside_a_question("7d"), beside_a_question("1s", "7d"))
    run.answer(True)
    with pytest.raises(giveway.RunFailed, match=MISMATCH):
        run.result()


@pytest.mark.on()
def test_an_open_sleep_until_a_moment_is_known_by_its_end(app):
    end = time.time() + DAY
    bodies = [beside_a_question(0.01, lambda: end - time.time())]

    @app.flow
    async def flow():
        await bodies[-1]()

    with app.worker():
        run = flow.start()
        until(lambda: run.steps() and len(run.info()["waits"]) == 2)
    [wait] = [wait for wait in run.info()["waits"] if wait["kind"] == "sleep"]
    bodies.append(beside_a_question(lambda: end - time.time()))
    run.answer(True)
    with app.worker():
        until(lambda: [event.kind for event in run.events()][-1] in ("blocked", "done"))
        reaches(run, "blocked")
    assert run.info()["waits"] == [wait]


def test_a_retry_gives_a_finished_sleep_to_no_other(app, harness):
    faults = [ConnectionError]

    @app.step
    def fetch():
        if faults:
            raise faults.pop()

    @app.flow(retries=1, backoff=0)
    def flow():
        with suppress(ConnectionError):
            fetch()
            sleep("1d")
        sleep("7d")
        assert giveway.current().attempt > 1

    assert days_until_done(harness, flow.start()) - 1 == 8


def test_an_answer_goes_to_no_question_that_is_added_before_it(deploy):
    paid = []

    def pay(amount):
        if ask("Pay?", details=str(amount)):
            paid.append(amount)

    run = deploy(lambda: pay(10), lambda: [pay(9000), pay(10)])
    run.answer(True)
    with pytest.raises(giveway.RunFailed, match=MISMATCH):
        run.result()
    assert not paid


def test_the_answer_to_a_removed_question_goes_to_no_other(deploy, play):
    def review():
        play("a")()
        return ask("Go on?", str)

    run = deploy(lambda: [ask("Go on?", str), review()][1], review, lambda run: run.answer("one"))
    run.answer("two")
    assert run.result() == "two"


def test_a_removed_wait_that_was_cancelled_makes_no_other_begin_again(deploy):
    async def before():
        idle = asyncio.create_task(asleep("1h"))
        await asyncio.sleep(0)
        idle.cancel()
        await asleep("7d")

    async def after():
        await asleep("7d")

    with pytest.raises(giveway.RunFailed, match=MISMATCH):
        deploy(before, after).result()


def test_cancelled_waits_replay_beside_equal_ones_that_are_stored(harness, deploy):
    async def remind():
        while True:
            with suppress(TimeoutError):
                return await asyncio.wait_for(aask("Name?", str), 5 * 3600)

    run = deploy(remind, remind)
    run.answer("Ada")
    assert run.result() == "Ada"


@pytest.fixture
def child(app):
    @app.flow(queue="children")
    def child(fails: bool = False) -> str:
        sleep(1 if fails else "7d", release=True)
        assert not fails
        return "done"

    return child


def test_the_timeout_of_a_removed_wait_for_a_run_goes_to_no_other(harness, deploy, child):
    def before():
        run = child.start()
        with suppress(TimeoutError):
            run.result("1h")
        return run.result()

    run = deploy(before, lambda: child.start().result())
    assert days_until_done(harness, run) == 7


def test_a_wait_that_has_timed_out_cannot_lose_its_timeout(deploy, child):
    run = deploy(lambda: child.start().result("2d"), lambda: child.start().result())
    with pytest.raises(giveway.RunFailed, match="has no timeout now"):
        run.result()


def test_a_gather_cannot_change_what_it_waits_for(deploy, child):
    def gather(return_exceptions):
        with suppress(giveway.RunFailed):
            giveway.gather([child.start(), child.start(True)], return_exceptions)
        sleep("2d")

    with pytest.raises(giveway.RunFailed, match=MISMATCH):
        deploy(lambda: gather(False), lambda: gather(True)).result()


@pytest.mark.parametrize("wait", [giveway.wait_for_blockers, giveway.run_steps])
def test_a_removed_wait_for_tasks_gives_its_tasks_to_no_other(app, harness, child, wait):
    is_edited = []

    @app.flow
    def plan() -> list[str]:
        if not is_edited:
            wait()
        task = giveway.current().task
        relation = {"parent": task} if wait is giveway.run_steps else {"blocks": [task]}
        app.tasks.create("Late", child, **relation)
        return [task.title for task in wait()]

    run = app.tasks.create("Plan", plan).dispatch()
    harness.advance(DAY)
    is_edited.append(True)
    harness.restart()
    assert run.result() == ["Late"]


def with_timers(*lengths):
    async def body():
        with suppress(TimeoutError):
            for length in lengths[:-1]:
                await asyncio.sleep(length)
            async with asyncio.timeout(lengths[-1]):
                await aask("Anyone?")

    return body


def test_a_timer_that_is_added_leaves_a_live_one_its_end(harness, deploy):
    run = deploy(with_timers(7 * DAY), with_timers(0.01, 7 * DAY))
    assert days_until_done(harness, run) == 7


def test_a_timer_of_another_length_does_not_begin_again(deploy):
    with pytest.raises(giveway.RunFailed, match=MISMATCH):
        deploy(with_timers(7 * DAY), with_timers(3 * DAY)).result()


def test_a_branch_that_falls_behind_on_replay_finds_its_own_sleeps(app, harness, deploy):
    report = app.step(name="report")(lambda: None)

    async def body():
        async def heartbeat():
            await asyncio.sleep(0.05)  # no wait is open, so this is not stored and begins again
            for _ in range(8):
                await asleep("5h")

        async def reports():
            await app.step(name="slow")(lambda: sleep(0.2)).acall()
            for _ in range(3):
                with suppress(TimeoutError):
                    await aask("News?", timeout="4h")
                await report.acall()

        await asyncio.gather(heartbeat(), reports())

    began = harness.now
    deploy(body, body).result()
    assert (harness.now - began).total_seconds() == 40 * 3600

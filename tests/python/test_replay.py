"""A flow that is replayed by another worker gets the same outcomes, and repeats no effect."""

import asyncio
import errno
import itertools
import random
import threading
from collections import Counter
from datetime import date

import psutil
import pytest
from support.waiting import reaches, until

import giveway
from giveway.testing import Harness


class Declined(Exception):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code = code


def to_the_question(app, flow):
    """The flow has asked something, and its worker has left."""
    with app.worker():
        run = flow.start()
        reaches(run, "needs_you")
    return run


def to_the_end(app, run):
    run.answer(True)
    with app.worker():
        return run.result()


def test_steps_and_children_are_not_repeated(app, echo):
    executions, numbers = [], itertools.count(1)

    @app.step
    def draw() -> tuple[int, date]:
        return next(numbers), date(2024, 2, 29)

    @app.flow
    def flow() -> int:
        executions.append(seen := [draw(), draw(), echo.start(5), echo(6)])
        giveway.ask("Go on?")
        return seen[2].result() + draw()[0]

    assert to_the_end(app, to_the_question(app, flow)) == 5 + 3
    assert executions[0][:2] == [(1, date(2024, 2, 29)), (2, date(2024, 2, 29))]
    assert executions == [executions[0]] * 2
    assert len(app.runs(echo)) == 2


@pytest.mark.parametrize("seed", range(3))
def test_concurrent_branches_never_swap_results(app, echo, seed):
    chance, numbers, executions = random.Random(seed), itertools.count(), []

    # With no arguments, nothing but the order of delivery tells the calls apart.
    @app.step
    async def awaiting() -> int:
        await asyncio.sleep(chance.random() / 100)
        return next(numbers)

    @app.step
    def blocking() -> int:
        giveway.sleep(chance.random() / 100)
        return next(numbers)

    @app.flow
    async def flow():
        executions.append(order := [])

        async def branch(name):
            for _ in range(2):
                order.append((name, await awaiting()))
                order.append((name, await echo.acall(await blocking.acall())))
                await giveway.asleep(0.001 * name)

        await asyncio.gather(*map(branch, range(5)))
        await giveway.aask("Go on?")

    to_the_end(app, to_the_question(app, flow))
    assert executions == [executions[0]] * 2
    assert sorted(number for _, number in executions[0]) == list(range(20))
    assert next(numbers) == 20


def test_the_loser_of_a_race_is_not_begun_again(app):
    began = Counter()

    @app.step
    async def fetch(source: str) -> str:
        began[source] += 1
        await asyncio.sleep(3600 if source == "slow" else 0)
        return source

    @app.flow
    async def flow() -> str:
        racers = [asyncio.create_task(fetch(source)) for source in ("slow", "fast")]
        [winner], [loser] = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await giveway.aask("Go on?")
        return winner.result()

    assert to_the_end(app, to_the_question(app, flow)) == "fast"
    assert began == {"slow": 1, "fast": 1}


def test_an_async_flow_pauses_only_when_no_step_is_in_flight(app, echo, latch):
    gate = latch()

    @app.flow(queue="q")
    async def flow() -> int:
        return (await asyncio.gather(echo.acall(4), app.step(gate.hold).acall()))[0]

    with app.worker():
        run = flow.start()
        until(lambda: run.info()["waits"])
        assert (run.status, app.runs(echo)[0].status) == ("running", "queued")
        gate.open()
        assert run.result() == 4


def test_a_paused_flows_own_timer_wakes_it(app):
    @app.flow
    async def flow() -> str:
        try:
            return await asyncio.wait_for(giveway.aask("Name?", str), 0.05)
        except TimeoutError:
            return "nobody"

    assert flow() == "nobody"


def test_a_paused_flows_own_timer_keeps_its_deadline_across_a_restart(app):
    @app.flow
    async def flow() -> str:
        try:
            async with asyncio.timeout(3600):
                return await giveway.aask("Name?", str)
        except TimeoutError:
            await giveway.asleep(60)
            return "nobody"

    with Harness(app) as harness:
        run = flow.start()
        harness.advance(3000)
        harness.restart()
        harness.advance(590)
        assert run.status == "needs_you"
        harness.advance(10)
        assert run.status == "blocked"
        harness.restart(down_for=60)  # this replay meets the timer that has fired
        assert run.result(0) == "nobody"


def test_paused_async_flows_do_not_use_up_the_file_descriptors(app):
    process, open_at_the_bottom = psutil.Process(), []

    @app.flow
    async def descend(depth: int) -> int:
        if depth:
            return await descend(depth - 1) + 1
        open_at_the_bottom.append(process.num_fds())
        return 0

    before = process.num_fds()
    assert descend(150) == 150
    assert open_at_the_bottom[0] - before < 200  # some systems allow 256 in all


@pytest.mark.parametrize(
    "error",
    [
        KeyError("sku"),
        FileNotFoundError(errno.ENOENT, "No such file"),
        Declined("visa", code=51),
        StopIteration(),
        TimeoutError(),
    ],
    ids=repr,
)
def test_a_caught_error_is_raised_again_without_running_the_step(app, error):
    caught, ran = [], []

    @app.step
    def charge():
        ran.append(True)
        raise error

    @app.flow
    def flow():
        try:
            charge()
        except type(error) as it:
            caught.append((type(it), str(it), getattr(it, "code", 0), getattr(it, "errno", 0)))
        giveway.ask("Go on?")

    to_the_end(app, to_the_question(app, flow))
    assert caught == [caught[0]] * 2
    assert ran == [True]


def test_a_sleep_keeps_its_deadline_over_a_restart(app):
    @app.flow
    def flow(seconds: float) -> str:
        giveway.sleep(seconds, release=True)
        return "awake"

    with app.worker():
        long, short = flow.start(3600), flow.start(0.3)
        [wait] = until(lambda: long.info()["waits"])
        until(lambda: short.status in ("blocked", "done"))
    with app.worker():
        assert short.result() == "awake"
        assert long.info()["waits"] == [wait]


def test_a_loop_of_waits_is_not_replayed_each_time(app, echo):
    executions = []

    @app.flow
    def flow() -> int:
        executions.append(True)
        return sum(echo(number) for number in range(30))

    assert flow() == sum(range(30))
    assert executions == [True]


def test_a_steps_attempts_are_counted_across_a_restart(app):
    attempts = []

    @app.step(retries=1, backoff=0.2)
    def doomed():
        attempts.append(giveway.current().attempt)
        raise OSError("down")

    with app.worker():
        run = app.flow(name="flow")(lambda: doomed()).start()
        until(run.steps)
    with app.worker():
        reaches(run, "failed")
    assert attempts == [1, 2]


class TestEditedUnderARun:
    @pytest.fixture
    def edit(self, app):
        """Runs the first body up to a question, and the second from there."""

        def edit(before, after):
            bodies = [before]

            @app.flow
            def flow():
                seen = bodies[-1]()
                giveway.ask("Go on?")
                return seen

            run = to_the_question(app, flow)
            bodies.append(after)
            return run

        return edit

    def test_steps_may_be_added_removed_and_reordered(self, app, edit):
        ran = []
        a, b, c, d = (app.step(name=n)(lambda n=n: ran.append(n) or n) for n in "abcd")
        run = edit(lambda: [a(), b(), c()], lambda: [c(), d(), a()])
        assert to_the_end(app, run) == ["c", "d", "a"]
        assert ran == ["a", "b", "c", "d"]

    def test_other_arguments_fail_the_run_even_if_the_flow_catches_that(self, app, edit):
        price = app.step(name="price")(lambda sku: f"price of {sku}")

        def edited():
            try:
                return price("pear")
            except giveway.ReplayMismatch:
                return "swallowed"

        run = edit(lambda: price("apple"), edited)
        with pytest.raises(giveway.RunFailed, match="price#1 is called with other arguments"):
            to_the_end(app, run)
        with app.worker():
            reaches(run.retry(from_step="price#1"), "needs_you")
        assert to_the_end(app, run) == "price of pear"

    def test_another_result_type_fails_the_run(self, app, edit):
        def as_text() -> str:
            return "many"

        def as_number() -> int:
            return 3

        run = edit(app.step(name="count")(as_text), app.step(name="count")(as_number))
        with pytest.raises(giveway.RunFailed, match="count#1 has another result type"):
            to_the_end(app, run)

    def test_a_start_with_other_parameters_fails_the_run(self, app, edit, echo):
        run = edit(lambda: echo(1), lambda: echo(2))
        with pytest.raises(giveway.RunFailed, match="start echo#1 is called with other arguments"):
            to_the_end(app, run)

    def test_the_order_of_a_set_or_a_dict_is_no_edit(self, app, edit):
        size = app.step(name="size")(lambda *values: len(values))
        run = edit(
            lambda: size({"a": 1, 2: "b"}, {8, 0}, threading.Lock()),
            lambda: size({2: "b", "a": 1}, {0, 8}, threading.Lock()),
        )
        assert to_the_end(app, run) == 3

    def test_arguments_that_contain_themselves_are_told_apart(self, app, edit):
        def knot(label):
            node = {"label": label}
            node.update(left=node, right=node)
            return node

        label = app.step(name="label")(lambda node: node["label"])
        run = edit(lambda: label(knot("a")), lambda: label(knot("b")))
        with pytest.raises(giveway.RunFailed, match="other arguments"):
            to_the_end(app, run)

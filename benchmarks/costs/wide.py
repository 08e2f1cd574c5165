"""Each feature at a large size and at a quarter of it. The cost of one item should not grow.

Client, scheduler and worker share this process, and the cost is its CPU time.
"""

import asyncio
import io
import time
from contextlib import closing, contextmanager, redirect_stdout

import giveway
from benchmarks import driving as d
from benchmarks.costs.scaling import LINEAR
from benchmarks.tally import Row

SHAPES = {}


def shape(size, items):
    """A shape gets an app, a size, and a context manager for the part that counts."""

    def register(function):
        SHAPES[function.__name__] = (function, size, items)
        return function

    return register


def play(options, tally):
    for name, (_, size, items) in SHAPES.items():
        small, large = options.sized(size // 4), options.sized(size)
        row = Row(f"wide: {large:,} {items}", "µs each", ratio=LINEAR)
        tally.add(row, cost(options.db, name, large))
        tally.add(row, cost(options.db, name, small), f"{small:,}:")


def cost(db, name, size):
    spent = []

    @contextmanager
    def counted():
        started = time.process_time()
        yield
        spent.append(time.process_time() - started)

    with d.scratch(db) as (folder, url):
        app = giveway.App(url or folder / "giveway.db")
        with closing(app.client):
            SHAPES[name][0](app, size, counted)
    return sum(spent) / size * 1e6


def numbers(size):
    return [{"number": number} for number in range(size)]


def echo(number: int) -> int:
    return number


async def echo_later(number: int) -> int:
    return number


def drain(app, counted, start, size):
    with app.worker(), counted():
        d.verify("results", giveway.gather(start()), list(range(size)))


@shape(10_000, "`def` runs")
def plain(app, size, counted):
    flow = app.flow(slots=8)(echo)
    drain(app, counted, lambda: flow.start_many(numbers(size)), size)


@shape(10_000, "`async def` runs")
def asynchronous(app, size, counted):
    flow = app.flow(slots=8)(echo_later)
    drain(app, counted, lambda: flow.start_many(numbers(size)), size)


@shape(100_000, "distinct keys")
def keys(app, size, counted):
    flow = app.flow(slots=8, key="{number}")(echo)
    drain(app, counted, lambda: flow.start_many(numbers(size)), size)


@shape(10_000, "queues")
def queues(app, size, counted):
    flow = app.flow(echo)
    drain(app, counted, lambda: [flow.options(queue=f"q{n}").start(n) for n in range(size)], size)


@shape(10_000, "priorities")
def priorities(app, size, counted):
    flow = app.flow(echo)
    with counted():
        runs = [flow.options(priority=n * 7919 % size).start(n) for n in range(size)]
    drain(app, counted, lambda: runs, size)


@shape(10_000, "starts with `on_busy` and a key")
def busy(app, size, counted):
    flow = app.flow(slots=0, key="{number}", on_busy="latest")(echo)
    with app.worker(), counted():
        flow.start_many(numbers(size // 2) * 2)


def many_steps(app, size):
    step = app.step(echo)

    @app.flow
    def long() -> int:
        total = sum(step(number) for number in range(size))
        giveway.ask("Go on?")
        return total

    run = long.start()
    with app.worker():
        d.until(lambda: run.status == "needs_you")
    return run


@shape(10_000, "steps in one flow")
def steps(app, size, counted):
    with counted():
        many_steps(app, size)


@shape(10_000, "steps replayed")
def replay(app, size, counted):
    run = many_steps(app, size)
    run.answer(True)
    with counted(), app.worker():
        d.verify("total", run.result(), sum(range(size)))


@shape(10_000, "overlapping async steps")
def overlapping(app, size, counted):
    step = app.step(echo_later)

    @app.flow
    async def wide() -> list[int]:
        return await asyncio.gather(*map(step, range(size)))

    with app.worker(), counted():
        d.verify("results", wide(), list(range(size)))


@shape(10_000, "waits in a loop")
def waits(app, size, counted):
    child = app.flow(queue="one")(echo)
    loop = app.flow(name="loop", queue="one")(lambda: [child(n) for n in range(size)])
    with app.worker(), counted():
        d.verify("results", loop(), list(range(size)))


@shape(4_000, "overlapping async waits")
def overlapping_waits(app, size, counted):
    child = app.flow(queue="one")(echo)

    @app.flow(queue="one")
    async def wide() -> list[int]:
        return await asyncio.gather(*map(child.acall, range(size)))

    with app.worker(), counted():
        d.verify("results", wide(), list(range(size)))


@shape(100, "runs with 1 MB as parameter, step and result")
def large_values(app, size, counted):
    text, step = "x" * 10**6, app.step(name="step")(lambda text: text)
    flow = app.flow(name="flow", slots=8)(lambda text: step(text))
    with app.worker(), counted():
        d.verify("results", giveway.gather([flow.start(text) for _ in range(size)]), [text] * size)


@shape(200_000, "log lines")
def logs(app, size, counted):
    @app.flow
    def chatty() -> None:
        for number in range(size):
            print("line", number)

    with redirect_stdout(io.StringIO()), app.worker(), counted():
        run = chatty.start()
        run.result()
    d.verify("lines", len(run.logs()), size)


@shape(10_000, "runs with a subscriber")
def subscribers(app, size, counted):
    heard, flow = [], app.flow(slots=8)(echo)
    app.on("run_ended")(heard.append)
    with app.worker(), counted():
        flow.start_many(numbers(size))
        d.until(lambda: len(heard) == size)


@shape(100_000, "queued runs stopped with their flow")
def stop_flow(app, size, counted):
    flow = app.flow(slots=0)(echo)
    with app.worker():
        last = flow.start_many(numbers(size))[-1]
        with counted():
            flow.stop()
    d.verify("status", last.status, "stopped")


@shape(100_000, "queued runs loaded at start-up")
def start_up(app, size, counted):
    flow = app.flow(slots=0)(echo)
    flow.start_many(numbers(size))[-1].why()
    with counted(), app.worker():
        pass


@shape(4_000, "failed children retried with their parent")
def retry(app, size, counted):
    divisor = [0]
    child = app.flow(name="child", queue="one")(lambda number: number // divisor[0])
    parent = app.flow(name="parent", queue="one")(
        lambda: giveway.gather(child.start_many(numbers(size)))
    )
    with app.worker():
        run = parent.start()
        giveway.gather([run], return_exceptions=True)
        divisor[0] = 1
        with counted():
            d.verify("results", run.retry().result(), list(range(size)))


@shape(4_000, "steps of a plan, in order")
def plan(app, size, counted):
    step = app.flow(echo)
    top = app.tasks.create("plan", app.flow(name="plan")(lambda: len(giveway.run_steps())))
    with app.worker(), counted():
        for number in range(size):
            app.tasks.create("step", step, {"number": number}, parent=top)
        d.verify("steps", top.dispatch().result(), size)

import itertools

import pytest


@pytest.fixture
def working(app):
    """A worker in this process, which takes up flows as the test defines them."""
    with app.worker(grace=0, stop_grace=0.1):
        yield


@pytest.fixture
def holding(app, latch):
    """Makes flows whose runs execute until the latch that comes with the flow is opened."""
    numbers = itertools.count(1)

    def make(**options):
        gate = latch()

        @app.step
        def hold():
            gate.hold()

        @app.flow(**{"name": f"holding-{next(numbers)}", **options})
        def flow(tag: str = "") -> str:
            hold()
            return tag

        return flow, gate

    return make


@pytest.fixture
def echo(app):
    @app.flow(queue="q")
    def echo(value: int = 0) -> int:
        return value

    return echo

"""Requests that arrive while a batch is under way share its commit."""

from contextlib import contextmanager

import pytest

from giveway.api.app import offering
from giveway.common.commands import IsServed, Start, StopRun
from giveway.common.errors import StorageError
from giveway.common.wire import Request
from giveway.scheduler.peer import Peer
from giveway.scheduler.scheduler import Scheduler

pytestmark = pytest.mark.on()


@pytest.fixture
def flow(app):
    flow = app.flow(name="flow")(lambda: None)
    app.client.declare(offering([app])[1])
    return flow


def arriving(*looks):
    rest = iter(looks)
    return lambda: next(rest, lambda: ([], 0))()


def test_a_latecomer_has_its_own_time(app, flow):
    first, late = Peer(), Peer()
    start = Start(flow.spec, ["{}"], delay=5)
    scheduler = Scheduler(app.client.db, lambda _: False)
    look = arriving(lambda: ([(late, Request(1, start, 2))], 103))

    assert set(scheduler.process([(first, Request(1, start, 1))], 100, look)) == {first, late}

    assert [peer.outbox[0].unwrap() for peer in (first, late)] == [[1], [2]]
    assert scheduler.next_due(103) == 105
    scheduler.process([], 105)
    assert scheduler.next_due(105) == 108


def test_a_failed_commit_refuses_a_latecomer_too(app, flow, monkeypatch):
    writing = app.client.db.writing

    @contextmanager
    def failing():
        with writing() as sql:
            yield sql
            raise StorageError("The disk is full.")

    monkeypatch.setattr(app.client.db, "writing", failing)
    peers, start = [Peer(), Peer()], Request(1, Start(flow.spec, ["{}"]))
    look = arriving(lambda: ([(peers[1], start)], 100))

    Scheduler(app.client.db, lambda _: False).process([(peers[0], start)], 100, look)

    assert [peer.outbox[0].error[0] for peer in peers] == ["StorageError"] * 2
    assert app.runs() == []


@pytest.mark.on("postgres")
def test_a_latecomer_finds_the_run_that_it_started_during_the_batch(app, flow):
    first, late = Peer(), Peer()
    look = arriving(lambda: ([(late, Request(1, StopRun(flow.start().id)))], 100))

    Scheduler(app.client.db, lambda _: False).process([(first, Request(1, IsServed(0)))], 100, look)

    assert [run.status for run in app.runs()] == ["stopped"]

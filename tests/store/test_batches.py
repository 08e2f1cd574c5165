"""Requests that arrive while a batch is under way share its commit."""

import socket
import threading
import time
from contextlib import contextmanager

import pytest
from support.waiting import until

from giveway.api.registry import declarations
from giveway.common import wire
from giveway.common.commands import ReadInbox, Start, StopRun, Workers
from giveway.common.errors import StorageError
from giveway.common.reports import Disconnected, Hello
from giveway.common.wire import Request
from giveway.scheduler.peer import Peer
from giveway.scheduler.scheduler import Scheduler
from giveway.scheduler.server import Server

pytestmark = pytest.mark.on()


@pytest.fixture
def flow(app):
    flow = app.flow(name="flow")(lambda: None)
    app.client.declare(declarations([app])[1])
    return flow


def arriving(*looks):
    rest = iter(looks)
    return lambda: next(rest, lambda: ([], 0))()


def test_a_late_request_has_its_own_time(app, flow):
    first, late = Peer(), Peer()
    start = Start(flow.spec, ["{}"], delay=5)
    scheduler = Scheduler(app.client.db, lambda _: False)
    look = arriving(lambda: ([(late, Request(1, start, 2))], 103))

    assert set(scheduler.process([(first, Request(1, start, 1))], 100, look)) == {first, late}

    assert [peer.outbox[0].unwrap() for peer in (first, late)] == [[1], [2]]
    assert scheduler.next_due(103) == 105
    scheduler.process([], 105)
    assert scheduler.next_due(105) == 108


def test_a_failed_commit_refuses_a_late_request_too(app, flow, monkeypatch):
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
def test_a_late_request_finds_the_run_that_was_started_during_the_batch(app, flow):
    first, late = Peer(), Peer()
    look = arriving(lambda: ([(late, Request(1, StopRun(flow.start().id)))], 100))

    Scheduler(app.client.db, lambda _: False).process([(first, Request(1, ReadInbox()))], 100, look)

    assert [run.status for run in app.runs()] == ["stopped"]


def test_a_worker_that_dies_as_it_says_hello_is_given_no_run(app, flow):
    worker, client = Peer(), Peer()
    scheduler = Scheduler(app.client.db, lambda _: False)
    hello = Request(1, Hello("dead", declarations([app])[1], {}))
    look = arriving(lambda: ([(client, Request(1, ReadInbox()))], 100))

    scheduler.process([(worker, hello)], 100, look)
    scheduler.process([(worker, Request(0, Disconnected()))], 100)
    scheduler.process([(client, Request(2, Start(flow.spec, ["{}"])))], 100)

    assert [run.status for run in app.runs()] == ["queued"]


def test_a_worker_that_hangs_up_is_noticed_on_a_slow_disk_that_never_rests(app, flow, monkeypatch):
    listener = socket.create_server(("127.0.0.1", 0))
    asker, worker = (socket.create_connection(listener.getsockname()) for _ in range(2))
    writing, replies = app.client.db.writing, wire.FrameReader(wire.Downstream)

    @contextmanager
    def slow():
        with writing() as sql:
            yield sql
        asker.sendall(wire.frame(Request(1, Workers(), 1, protocol=wire.PROTOCOL)))
        time.sleep(0.005)

    def workers():
        return until(lambda: replies.feed(asker.recv(wire.CHUNK)))[-1].unwrap()

    monkeypatch.setattr(app.client.db, "writing", slow)
    server = Server(Scheduler(app.client.db, lambda _: False), listener)
    serving = threading.Thread(target=server.serve, args=(lambda: False,))
    with asker, worker:
        serving.start()
        try:
            hello = Hello("dead", declarations([app])[1], {})
            worker.sendall(wire.frame(Request(1, hello, protocol=wire.PROTOCOL)))
            until(workers, "the worker to join")
            worker.close()
            until(lambda: not workers(), "the worker to be missed")
        finally:
            server.stop()
            serving.join()


def test_a_client_that_was_cut_off_and_asks_again_gets_the_same_answer(app, flow):
    scheduler, start = Scheduler(app.client.db, lambda _: False), Start(flow.spec, ["{}"])
    first, again, next_day = Peer(), Peer(), Peer()
    scheduler.process([(first, Request(1, start, 7))], 100)
    scheduler.process(scheduler.disconnect(first), 101)

    scheduler.process([(again, Request(1, start, 7, resent=True))], 5000)

    assert again.outbox == first.outbox and len(app.runs()) == 1
    scheduler.process([(next_day, Request(1, start, 8))], 100_000)
    with app.client.reading() as sql:
        assert sql.rows("SELECT client FROM giveway_receipts WHERE client < 9") == [(8,)]

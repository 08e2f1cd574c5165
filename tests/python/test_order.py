"""The kept key, and what `on_busy="latest"` does not replace."""

from datetime import UTC, datetime

import pytest
from support.waiting import reaches

import giveway
from giveway.common.commands import SetSlots
from giveway.testing import Harness


class Shops:
    """Two queues whose runs share keys. Each run executes until the test ends it."""

    def __init__(self, app, latch):
        self.app, self.latches, self.numbers = app, [latch() for _ in range(9)], {}

        @app.step
        def hold(number: int) -> None:
            self.latches[number].hold()

        def work(shop: str, number: int) -> None:
            hold(number)

        self.flows = {name: app.flow(name=name, key="{shop}")(work) for name in ("report", "sync")}

    def start(self, flow, shop):
        run = self.flows[flow].start(shop, len(self.numbers))
        self.numbers[run.id] = len(self.numbers)
        return run

    def end(self, *runs):
        for run in runs:
            self.latches[self.numbers[run.id]].open()
            reaches(run, "done")

    def keep_a_key(self):
        """Answers the run that it is kept for, the one in its queue, and the one that it holds."""
        first_report, first_sync = self.start("report", "other"), self.start("sync", "acme")
        needy = self.start("report", "acme")
        report, sync = self.start("report", "other"), self.start("sync", "acme")
        self.end(first_report, first_sync)
        assert [run.status for run in (needy, report, sync)] == ["queued", "running", "queued"]
        return needy, report, sync


@pytest.mark.on()
def test_a_run_that_needs_a_busy_queue_and_a_busy_key_gets_both(app, latch):
    shops = Shops(app, latch)
    with app.worker():
        needy, report, sync = shops.keep_a_key()
        why = sync.why()
        assert f"key 'acme' is kept for run {needy.id} (report)" in why.summary
        assert [link.run_id for link in why.chain] == [sync.id, needy.id, report.id]

        shops.end(report)

        assert (needy.status, sync.status) == ("running", "queued")
        shops.end(needy, sync)


@pytest.mark.on()
def test_no_key_is_kept_for_a_queue_with_no_slots(app, latch):
    shops = Shops(app, latch)
    with app.worker():
        needy, report, sync = shops.keep_a_key()

        app.client.send(SetSlots("default", "report", 0))

        shops.end(sync, report)
        assert needy.status == "queued"


def test_a_key_stays_kept_across_a_restart(app, latch):
    shops = Shops(app, latch)
    with Harness(app) as harness:
        needy, report, sync = shops.keep_a_key()

        harness.restart(at_once=True)

        reaches(report, "running")
        assert sync.status == "queued"
        shops.end(report, needy, sync)


@pytest.fixture
def sync(app):
    @app.flow(on_busy="latest")
    def sync(what: str) -> str:
        giveway.sleep("10m")
        return what

    return sync


def test_latest_and_a_tick_do_not_replace_each_other(app, sync):
    app.schedule(sync, "0 3 * * *", params={"what": "nightly"})
    with Harness(app, now=datetime(2027, 1, 1, 2, 55, tzinfo=UTC)) as harness:
        sync.start("first")
        before = sync.start("before")
        harness.advance("6m")
        assert before.status == "queued"
        sync.start("second")
        sync.start("third")
        [tick] = [run for run in app.runs() if run.info()["params"] == {"what": "nightly"}]
        assert "does not replace it, since it is a schedule's tick" in tick.why().summary
        harness.advance("1h")

        done = [run.result() for run in app.runs() if run.status == "done"]
        assert done == ["third", "nightly", "first"]


@pytest.mark.parametrize(("rest", "reason"), [(0, "waits for it"), (60, "may wait for it")])
def test_latest_does_not_replace_a_child(app, sync, rest, reason):
    @app.flow
    def parent() -> str:
        child = sync.start("child")
        giveway.sleep(rest)
        return child.result()

    with Harness(app) as harness:
        sync.start("first")
        run = parent.start()
        harness.run_until_idle()
        child = app.runs()[0]
        replaced, last = sync.start("second"), sync.start("third")

        assert reason in child.why().summary
        assert (run.result(), last.result(), replaced.status) == ("child", "third", "stopped")


def test_latest_does_not_replace_a_run_that_a_stranger_waits_for(app, sync):
    @app.flow
    def watcher(run_id: int) -> str:
        return app.run(run_id).result()

    with Harness(app) as harness:
        sync.start("first")
        run = watcher.start(sync.start("watched").id)
        harness.run_until_idle()

        sync.start("later")

        assert run.result() == "watched"


def test_a_flow_replaces_its_own_children_that_it_does_not_wait_for(app, sync):
    @app.flow
    def parent() -> str:
        return [sync.start(str(number)) for number in range(4)][-1].result()

    with Harness(app):
        assert parent.start().result() == "3"
        assert [run.status for run in app.runs()].count("stopped") == 2

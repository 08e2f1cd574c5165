import threading

import pytest
from support.waiting import until

import giveway


def test_a_subscriber_hears_of_each_event_in_order_after_its_commit(app):
    heard = []

    @app.on("run_ended")
    def note(event):
        heard.append((event.flow, event.data["status"], event.run.status, event.run_id))

    @app.flow
    def halve(number: int) -> float:
        return 1 / number

    with app.worker():
        runs = halve.start_many([{"number": 1}, {"number": 0}])
        until(lambda: len(heard) == 2)
    assert heard == [
        ("halve", "done", "done", runs[0].id),
        ("halve", "failed", "failed", runs[1].id),
    ]


def test_a_plain_call_returns_only_after_its_subscribers_were_called(app):
    heard = []

    @app.on("queued", "run_ended")
    async def note(event):
        heard.append(event.kind)

    app.flow(name="work")(lambda: None)()
    assert heard == ["queued", "run_ended"]


def test_events_from_while_no_worker_lived_are_delivered_and_not_repeated(app):
    heard = []
    app.on("run_ended", name="note")(lambda event: heard.append(event.run_id))
    work = app.flow(name="work")(lambda: None)
    for _ in range(2):
        run = work.start()
        run.stop()
        with app.worker():
            until(lambda run=run: run.id in heard)
    assert heard == [1, 2]


def test_a_subscriber_that_fails_or_hangs_holds_up_no_run_and_no_other_subscriber(app):
    heard, tries, thaw = [], [], threading.Event()
    app.on("run_ended", name="hangs")(lambda event: thaw.wait())
    app.on("run_ended", name="works")(lambda event: heard.append(event.run_id))

    @app.on("run_ended", retries=2, backoff=0)
    def fails(event):
        tries.append(event.run_id)
        raise ConnectionError

    work = app.flow(name="work")(lambda: None)
    with app.worker():
        giveway.gather(work.start_many([{}, {}]))
        until(lambda: heard == [1, 2] and tries == [1, 1, 1, 2, 2, 2])
        thaw.set()


def test_of_several_workers_one_calls_the_subscriber(app):
    heard = []
    app.on("run_ended", name="note")(lambda event: heard.append(event.run_id))
    work = app.flow(name="work", slots=4)(lambda: None)
    with app.worker(), app.worker():
        runs = work.start_many([{}] * 250)
        until(lambda: len(heard) >= 250)
        assert sorted(heard) == [run.id for run in runs]


def test_an_event_is_delivered_again_when_the_worker_dies_in_the_call(site):
    site.write(
        "flows.py",
        """
        import os, pathlib, giveway
        app = giveway.App()

        @app.flow
        def work(): ...

        @app.on("run_ended")
        def note(event):
            with open("heard", "a") as heard:
                print(event.run_id, file=heard)
            if len(pathlib.Path("heard").read_text().split()) == 1:
                os._exit(1)
        """,
    )
    site.spawn("worker")
    site.cli("start", "work")
    heard = site.folder / "heard"
    until(lambda: heard.exists() and heard.read_text().split() == ["1", "1"])


def test_a_misspelt_event_is_refused_with_the_nearest_name(app):
    with pytest.raises(giveway.InvalidInput, match="Did you mean 'run_ended'"):
        app.on("run_end")

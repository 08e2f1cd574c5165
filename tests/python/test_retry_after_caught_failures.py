"""A retry runs again what failed, caught or not, so the flow may take another way than before."""

import pytest
from support.waiting import reaches

import giveway


def failing_once(app, calls, *failures):
    @app.step
    def fetch(item: int) -> int:
        calls.append(("fetch", item, giveway.current().step_key))
        if item in failures and [call[:2] for call in calls].count(("fetch", item)) == 1:
            raise ConnectionError
        return item

    return fetch


def test_a_loop_that_skipped_items_does_only_those_again(app):
    calls = []
    fetch = failing_once(app, calls, 2, 4)

    @app.step
    def push(item: int) -> int:
        calls.append(("push", item, giveway.current().step_key))
        return 10 * item

    @app.flow
    def sync() -> list[int]:
        pushed = []
        for item in range(1, 6):
            try:
                pushed.append(push(fetch(item)))
            except ConnectionError:
                continue
        if len(pushed) < 5:
            raise giveway.Fail("some were skipped")
        giveway.ask("Go on?")
        return pushed

    with app.worker():
        run = sync.start()
        reaches(run, "failed")
        before = len(calls)
        reaches(run.retry(), "needs_you")
    run.answer(True)
    with app.worker():
        assert run.result() == [10, 20, 30, 40, 50]
    assert [call[:2] for call in calls[before:]] == [
        (s, n) for n in (2, 4) for s in ("fetch", "push")
    ]
    # One key for each call, kept over its attempts and given to no other.
    assert len(set(calls)) == len({call[2] for call in calls}) == 10


def test_what_was_made_of_a_fallback_is_made_again_of_the_real_thing(app):
    fetch = failing_once(app, [], 1, 9)
    use = app.step(name="use")(lambda value: f"used {value}")

    @app.flow(retries=1, backoff=0)
    def work() -> str:
        try:
            value = fetch(1)
        except ConnectionError:
            value = "a fallback"
        used = use(value)
        fetch(9)
        return used

    assert work() == "used 1"


def test_a_report_on_children_is_made_again_once_they_are_mended(app):
    fetch, reports = failing_once(app, [], 1), []
    child = app.flow(name="child")(lambda item: fetch(item))
    report = app.step(name="report")(lambda good: reports.append(good))

    @app.flow
    def parent() -> None:
        results = giveway.gather(map(child.start, range(3)), return_exceptions=True)
        report(good := [result for result in results if isinstance(result, int)])
        assert len(good) == 3

    with pytest.raises(giveway.RunFailed):
        parent()
    with app.worker():
        app.run(1).retry().result()
    assert reports == [[0, 2], [0, 1, 2]]
    assert len(app.runs(child)) == 3

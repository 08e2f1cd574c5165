"""Attempts at steps and flows, and retrying a run that has ended."""

from collections import Counter
from datetime import datetime

import pytest
from support.waiting import reaches

import giveway

pytestmark = pytest.mark.usefixtures("working")


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def test_a_step_is_tried_again_with_a_back_off_that_doubles(app):
    seen = []

    @app.step(retries=3, backoff=0.02)
    def flaky() -> int:
        now = giveway.current()
        seen.append((now.attempt, now.step_key))
        if now.attempt < 3:
            raise ConnectionError("not yet")
        return now.attempt

    run = app.flow(name="flow")(lambda: [flaky(), flaky()]).start()
    assert run.result() == [3, 3]
    assert [attempt for attempt, _ in seen] == [1, 2, 3] * 2
    assert list(Counter(key for _, key in seen).values()) == [3, 3]
    rests = [step for step in run.steps() if step["kind"] == "backoff"]
    for rest, least in zip(rests, [0.019, 0.039] * 2, strict=True):
        assert seconds_between(rest["started_at"], rest["ended_at"]) >= least


@pytest.mark.parametrize(
    ("error", "attempts"), [(ValueError("no"), 3), (giveway.Fail("no"), 1), (SystemExit("no"), 3)]
)
@pytest.mark.parametrize("where", ["step", "flow"])
def test_attempts_run_out_and_fail_skips_them(app, where, error, attempts):
    seen = []

    def doomed():
        seen.append(giveway.current().attempt)
        raise error

    if where == "step":
        flow = app.flow(name="flow")(lambda: app.step(retries=2, backoff=0)(doomed)())
    else:
        flow = app.flow(retries=2, backoff=0)(doomed)
    with pytest.raises(giveway.RunFailed, match=f"{type(error).__name__}: no"):
        flow()
    assert seen == list(range(1, attempts + 1))


def test_retry_chooses_the_back_off(app):
    @app.step(retries=2, backoff=3600)
    def throttled():
        raise giveway.Retry(after=0 if giveway.current().attempt == 1 else 7 * 86_400)

    run = app.flow(name="flow")(lambda: throttled()).start()
    reaches(run, "blocked")
    [wait] = run.info()["waits"]
    assert round(seconds_between(run.info()["created_at"], wait["until"]) / 86_400) == 7


def test_a_flows_next_attempt_keeps_its_done_steps(app):
    calls = Counter()

    @app.step
    def work(name: str):
        calls[name] += 1
        if name == "shaky" and calls[name] == 1:
            raise OSError("once")

    @app.flow(retries=1, backoff=0.01)
    def flow() -> int:
        work("sound")
        work("shaky")
        return giveway.current().attempt

    assert flow() == 2
    assert calls == {"sound": 1, "shaky": 2}


def test_a_flow_gives_up_its_slot_between_attempts(app, echo):
    run = app.flow(name="flow", queue="q", retries=1, backoff=3600)(lambda: 1 / 0).start()
    assert echo(3) == 3
    assert (run.status, run.why().cause) == ("blocked", "timer")


def test_a_retried_parent_keeps_the_children_that_were_done(app):
    finished, broken = Counter(), {3}

    @app.flow(queue="q", slots=2)
    def child(number: int) -> int:
        if number in broken:
            raise RuntimeError("broken")
        finished[number] += 1
        return number

    @app.flow(queue="q")
    def parent() -> int:
        return sum(giveway.gather([child.start(number) for number in range(1, 11)]))

    run = parent.start()
    with pytest.raises(giveway.RunFailed, match="RuntimeError: broken"):
        run.result()
    done = [each.result() for each in app.runs(child, "done")]
    assert {1, 2} <= set(done)
    broken.clear()
    assert run.retry().result() == 55
    assert [finished[number] for number in done] == [1] * len(done)
    assert len(app.runs(child)) == len(app.runs(child, "done")) == 10


@pytest.mark.parametrize(
    ("options", "again"),
    [({}, "c"), ({"from_step": "b"}, "bc"), ({"from_step": "b#1"}, "bc"), ({"fresh": True}, "abc")],
)
def test_a_retry_runs_again_what_it_is_asked_to(app, options, again):
    ran = []

    def work(name):
        ran.append(name)
        assert len(ran) != 3, "the first c fails"

    @app.flow
    def flow():
        for name in "abc":
            app.step(name=name)(work)(name)

    run = flow.start()
    reaches(run, "failed")
    run.retry(**options).result()
    assert "".join(ran) == "abc" + again
    assert app.runs() == [run]


def test_a_retry_that_makes_no_sense_is_refused(holding):
    flow, gate = holding()
    run = flow.start()
    with pytest.raises(giveway.Refused, match="Only a run that has ended"):
        run.retry()
    gate.open()
    run.result()
    with pytest.raises(giveway.Refused, match="fresh or from a step"):
        run.retry()
    with pytest.raises(giveway.NotFound, match="Did you mean 'hold'"):
        run.retry(from_step="hodl")
    assert run.status == "done"

"""Starting a flow: its queue, its options, and what it does to the flow's other runs."""

import asyncio
from datetime import datetime

import pytest
from support.observing import has_begun, one_after_another
from support.waiting import reaches, until

import giveway

pytestmark = [pytest.mark.on(), pytest.mark.usefixtures("working")]


def test_starts_of_a_going_flow_run_in_order(holding):
    flow, gate = holding()
    assert flow.status == "idle"
    runs = [flow.start("a")]
    assert flow.status == "running"
    runs += [flow.start("b"), flow.options(queued_by="the night shift").start("c")]
    assert flow.status == "running_and_queued"
    assert [run.info()["behind"] for run in runs] == [0, 1, 2]
    assert runs[2].info()["queued_by_text"] == "the night shift"
    gate.open()
    assert giveway.gather(runs) == ["a", "b", "c"]
    assert one_after_another(*runs)


def test_force_removal_stops_the_going_run_and_goes_first(holding):
    flow, gate = holding()
    going, *waiting = (flow.start() for _ in range(3))
    forced = flow.options(force_removal=True).start()
    with pytest.raises(giveway.RunStopped, match=f"replaced by run {forced.id}"):
        going.result()
    gate.open()
    giveway.gather([forced, *waiting])
    assert one_after_another(going, forced, *waiting)


def test_skip_answers_with_the_live_run_of_the_same_key(holding):
    flow, gate = holding(on_busy="skip", key="{tag}")
    first = flow.start("a")
    assert flow.start("a") == first
    assert flow.start("b") != first
    gate.open()
    first.result()
    assert flow.start("a") != first


def test_latest_takes_the_queued_runs_place(holding, echo):
    flow, gate = holding(on_busy="latest", queue="q")
    going, stale, bystander, newest = flow.start(), flow.start(), echo.start(), flow.start()
    assert (going.status, stale.status) == ("running", "stopped")
    gate.open()
    giveway.gather([going, newest, bystander])
    assert one_after_another(going, newest, bystander)


def test_replace_stops_only_the_run_with_the_same_key(holding):
    flow, _ = holding(on_busy="replace", key="{tag}", slots=2)
    old, other, new = flow.start("a"), flow.start("b"), flow.start("a")
    reaches(new, "running")
    assert (old.status, other.status) == ("stopped", "running")


def test_a_key_is_shared_by_flows(holding):
    (one, gate), (another, _) = holding(key="{tag}"), holding(key="{tag}", slots=2)
    holder, same, different = one.start("a"), another.start("a"), another.start("b")
    assert [run.status for run in (holder, same, different)] == ["running", "queued", "running"]
    gate.open()
    reaches(same, "running")


def test_an_idempotency_key_holds_per_flow_and_after_the_end(holding, echo):
    other, _ = holding()
    first = echo.options(idempotency_key="order 1").start(1)
    assert first.result() == 1
    assert echo.options(idempotency_key="order 1").start(2) == first
    assert other.options(idempotency_key="order 1").start() != first
    assert echo.options(idempotency_key="order 2")(3) == 3


def test_a_delayed_run_waits_for_its_time_and_holds_up_nobody(echo):
    distant, soon = echo.options(delay=3600).start(), echo.options(delay=0.05).start(1)
    assert soon.result() == 1
    began, allowed = (datetime.fromisoformat(soon.info()[k]) for k in ("began_at", "created_at"))
    assert (began - allowed).total_seconds() >= 0.049
    assert not has_begun(distant)


def test_a_paused_flow_keeps_its_queued_runs_back(holding):
    flow, gate = holding()
    going, waiting = flow.start(), flow.start()
    flow.pause()
    gate.open()
    going.result()
    assert (waiting.status, flow.status) == ("queued", "queued")
    flow.resume()
    assert waiting.result() == ""


def test_priority_then_position_decides_and_a_bump_beats_both(holding, echo):
    flow, gate = holding(queue="q")
    going = flow.start()
    low, plain, high, later, bumped = (echo.options(priority=p).start() for p in (-1, 0, 5, 0, 0))
    bumped.bump()
    with pytest.raises(giveway.Refused, match="already begun"):
        going.bump()
    gate.open()
    low.result()
    assert one_after_another(bumped, high, plain, later, low)


def test_a_child_has_its_parents_priority(app, echo):
    @app.flow(priority=7)
    def parent():
        echo()

    parent()
    assert app.runs(echo)[0].info()["priority"] == 7


def test_a_run_goes_only_to_a_worker_of_its_version(app, db):
    app.flow(name="report", version="1")(lambda: "old")
    newer = giveway.App(db)
    report = newer.flow(name="report", version="2")(lambda: "new")
    run = report.start()
    assert "at version '2'" in str(run.why())
    with newer.worker():
        assert run.result() == "new"
        assert app.flows["report"]() == "old"
    newer.client.close()


def test_start_many_stores_all_or_none(app, echo):
    with pytest.raises(giveway.InvalidInput, match="Item 1 of start_many"):
        echo.start_many([{"value": 1}, {"value": "one"}])
    assert app.runs() == []
    assert echo.start_many([]) == []


def test_gather_keeps_the_order_and_can_return_errors(app, holding):
    slow, gate = holding()

    @app.flow
    def invert(number: int) -> float:
        return 1 / number

    @app.flow
    def inside() -> list[str]:
        half = invert.start(2)
        results = giveway.gather([half, invert.start(0), half], return_exceptions=True)
        return [type(result).__name__ for result in results]

    assert inside() == ["float", "RunFailed", "float"]
    unfinished, bad = slow.start("late"), invert.start(0)
    with pytest.raises(giveway.RunFailed, match="ZeroDivisionError") as caught:
        giveway.gather([unfinished, bad])
    assert caught.value.run_id == bad.id
    gate.open()
    assert giveway.gather([unfinished, invert.start(4)]) == ["late", 0.25]
    assert giveway.gather([]) == []


def test_every_call_has_an_awaitable_form(app, echo):
    @app.flow
    async def double(value: int) -> int:
        return 2 * await echo.acall(value)

    async def main():
        runs = [await echo.astart(1), *await echo.astart_many([{"value": 2}, {"value": 3}])]
        return await runs[0].aresult(), await giveway.agather(runs), await double(4)

    assert asyncio.run(main()) == (1, [1, 2, 3], 8)


def test_many_awaited_calls_leave_the_loops_own_threads_free(app, holding, echo):
    flow, gate = holding()

    async def main():
        calls = [asyncio.ensure_future(flow.acall(str(n))) for n in range(40)]
        await asyncio.to_thread(until, lambda: len(app.runs(flow)) == 40)
        assert await asyncio.wait_for(echo.acall(1), 30) == 1
        gate.open()
        return await asyncio.gather(*calls)

    assert asyncio.run(main()) == [str(n) for n in range(40)]

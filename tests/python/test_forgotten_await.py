import asyncio

import pytest

import giveway


@pytest.fixture
def calls(app):
    @app.step
    async def send():
        pass

    @app.step
    def plain():
        pass

    @app.flow
    def child():
        pass

    return {
        "send": send,
        "acall": plain.acall,
        "astart": child.astart,
        "asleep": lambda: giveway.asleep(1),
        "aask": lambda: giveway.aask("Go on?"),
        "ash": lambda: giveway.ash("true"),
        "agather": lambda: giveway.agather([]),
    }


def test_a_call_that_is_never_awaited_fails_the_run(app, calls):
    @app.flow
    async def awaits_others(call: str):
        calls[call]()
        await calls["send"]()

    @app.flow
    def cannot_await(call: str):
        return calls[call]()

    with app.worker():
        for flow in (awaits_others, cannot_await):
            for call in calls:
                with pytest.raises(giveway.RunFailed, match=rf"{call}\(\) was never awaited"):
                    flow(call)


def test_a_call_that_is_cancelled_before_it_begins_is_not_forgotten(app, calls):
    @app.flow
    async def flow():
        task = asyncio.create_task(calls["send"]())
        task.cancel()
        await asyncio.gather(task, calls["send"](), return_exceptions=True)
        return "over"

    assert flow() == "over"

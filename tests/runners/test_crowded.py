"""A shared runner with so many async flows that the idle ones give up their threads."""

import psutil
import pytest
from support.waiting import until

import giveway

COUNT = 1300

FLOWS = """
import asyncio, contextvars, pathlib, threading, giveway
app = giveway.App()
mine = contextvars.ContextVar("mine")

@app.step
async def hold(number: int) -> int:
    with open("begun", "a") as begun:
        begun.write(".")
    while not pathlib.Path("gate").exists():
        await asyncio.sleep(0.3)
    return number

@app.step
def unlock(number: int) -> int:
    return number

@app.flow(slots=2000)
async def crowd(number: int) -> list[int]:
    mine.set(number)
    try:
        return [await hold(number), mine.get()]
    finally:
        unlock(number)
"""


@pytest.mark.parametrize("mode", ["process", "embedded"])
def test_flows_without_a_thread_finish_or_clean_up(place, mode):
    place.write("flows.py", FLOWS)
    place.write("begun", "")
    worker = psutil.Process(place.work(mode).pid)
    runs = place.start_many("crowd", [{"number": number} for number in range(COUNT)])
    until(lambda: (place.folder / "begun").stat().st_size == COUNT, "all to be in flight")
    processes = [worker, *worker.children(recursive=True)]
    until(lambda: max(it.num_threads() for it in processes) < COUNT - 100, "threads to end")
    stopped = runs.pop()
    stopped.stop()
    with pytest.raises(giveway.RunStopped):
        stopped.result()
    assert [step["name"] for step in stopped.steps()] == ["unlock#1"]
    place.open("gate")
    assert giveway.gather(runs) == [[number, number] for number in range(COUNT - 1)]

"""The soak's mixed workload. Each flow answers the number that it was given."""

import asyncio
import logging

import giveway

app = giveway.App()
app.queue("soak", slots=8)


@app.step
def note(number: int) -> int:
    print("printed", number)
    logging.getLogger("soak").info("logged %d", number)
    return number


@app.step(retries=1, backoff=0.01)
def flaky(number: int) -> int:
    if giveway.current().attempt == 1:
        raise ConnectionError(number)
    return number


@app.step
async def fetch(number: int) -> int:
    await asyncio.sleep(0.001)
    return number


@app.flow(queue="soak")
def plain(number: int, ballast: str = "") -> int:
    return note(number)


@app.flow(queue="soak", key="{number}")
def keyed(number: int, ballast: str = "") -> int:
    return flaky(number)


@app.flow(queue="soak", key="shared", key_slots=2)
def parent(number: int, ballast: str = "") -> int:
    return max(giveway.gather([plain.start(number), keyed.start(number)]))


@app.flow(queue="soak")
def sleepy(number: int, ballast: str = "") -> int:
    giveway.sleep(0.2, release=True)
    return note(number)


@app.flow(queue="soak")
def shell(number: int, ballast: str = "") -> int:
    return int(giveway.sh('echo "$number"', env={"number": str(number)}))


@app.flow(queue="soak")
async def branching(number: int, ballast: str = "") -> int:
    answers = await asyncio.gather(fetch(number), note.acall(number), giveway.asleep(0.02))
    return max(answers[:2])

"""The flows of the server that these tests share. Each latch is the path of a file."""

import os
import time
from contextlib import suppress
from datetime import date
from pathlib import Path

import giveway

app = giveway.App()
other = giveway.App(project="other")


@app.step
def hold(latch: str | None) -> None:
    while latch and not (Path(latch).exists() or giveway.current().stopping):
        giveway.sleep(0.01)


def work(latch: str | None = None) -> None:
    hold(latch)


for name in ("work", "twice", "halted", "forced", "paused", "a/b"):
    app.flow(name)(work)
app.flow("keyed", key="shop")(work)
other.flow("work")(work)
app.on("flow_resumed", name="listener")(lambda event: None)


@app.flow
def holder(latch: str | None = None, after: str | None = None) -> list[int]:
    hold(latch)
    waited_on = giveway.wait_for_blockers()
    hold(after)
    return [task.id for task in waited_on]


@app.flow(key="shop")
def releaser(latch: str) -> None:
    hold(latch)
    giveway.wait_for_blockers(release=True)


@app.flow
def plan() -> None:
    giveway.run_steps()


@app.flow
def descend(depth: int) -> int:
    return descend(depth - 1) + 1 if depth else 0


@app.step
def linger(latch: str) -> None:
    Path(f"{latch}.reached").touch()
    while not Path(latch).exists():
        with suppress(BaseException):
            time.sleep(0.01)


@app.flow
def slow_to_stop(latch: str) -> None:
    linger(latch)


@app.flow(queue="fan", slots=2)
def blade(number: int, folder: str) -> int:
    with Path(folder, "executed").open("a") as record:
        record.write(f"{number}\n")
    if number == 3 and not Path(folder, "mended").exists():
        raise giveway.Fail("blade 3 is bent")
    return number


@app.flow(queue="fan")
def fan(folder: str) -> list[int]:
    return giveway.gather([blade.start(number, folder) for number in range(1, 11)])


@app.flow
def echo(text: str = "", day: date | None = None) -> str:
    return text


@app.flow
def relay(text: str) -> str:
    return echo(text)


@app.flow
def asks(role: str = "operator") -> list[int]:
    return [giveway.ask("How many?", int, role=role), giveway.ask("And then?", int, role=role)]


@app.step
def load(batch: int = 1) -> str:
    print("loading")
    giveway.current().progress(1, 2)
    return f"csv {batch}"


@app.step
def api_load(batch: int = 1) -> str:
    return f"api {batch}"


@app.flow
def importer() -> str:
    return load()


@app.flow
def kept_importer() -> str:
    return load()


@app.flow(webhook="HOOK_SECRET")
def hooked(event: dict[str, int]) -> int:
    return event["number"]


@app.flow
def variable(name: str) -> str | None:
    return os.environ.get(name)

"""The flows that the tests of the pages serve."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

import giveway

app = giveway.App()
app.queue("main", slots=1)


@app.step
def hold(latch: str) -> None:
    print("holding")
    giveway.current().progress(1, 4)
    while not (Path(latch).exists() or giveway.current().stopping):
        giveway.sleep(0.005)
    print("let go")


@app.step
def greet(name: str, word: str = "hello") -> str:
    return f"{word} {name}"


@app.step
def shout(name: str, word: str = "hey") -> str:
    return f"{word} {name}".upper()


@app.flow
def nothing() -> None:
    pass


@app.flow
def endless() -> None:
    giveway.sleep(3600)


@app.flow
def held(latch: str, then: str = "") -> None:
    hold(latch)
    if then:
        hold(then)


@app.flow
def holder(latch: str) -> None:
    blocker = app.tasks.create("Mend the roof", flow=held, params={"latch": latch})
    giveway.current().task.blocked_by(blocker)
    giveway.wait_for_blockers()


@app.flow
def fan_out(latch: str, count: int) -> None:
    queue = giveway.current().queue
    giveway.gather(held.options(queue=queue).start_many([{"latch": latch}] * count))


@app.flow
def nested(depth: int) -> None:
    if depth:
        nested.options(queue=giveway.current().queue)(depth - 1)
    else:
        giveway.sleep(3600)


@app.flow
def away() -> None:
    giveway.sleep(3600, release=True)


@app.flow
def approve(role: str = "operator") -> list[bool]:
    return [giveway.ask("Ship it?", role=role), giveway.ask("Tell the press?", role=role)]


@app.flow
def interview() -> None:
    for number in range(1, 10):
        giveway.ask(f"Question {number}?")


@app.flow
def pay(file: str) -> bool:
    return giveway.ask(f"Pay {Path(file).read_text()}?")


def even(seats: int) -> int:
    if seats % 2:
        raise ValueError("we seat pairs")
    return seats


@dataclass
class Booking:
    price: Decimal
    seats: Annotated[int, AfterValidator(even)]
    at: datetime.datetime
    code: str | None
    share: float = 0


@app.flow
def book() -> str:
    it = giveway.ask("What shall we book?", Booking)
    return f"{it.price} {it.seats} {it.at:%H:%M} {it.code!r} {it.share or ''}".strip()


@dataclass
class Verdict:
    choice: Literal["approve", "revise"]
    comment: str = ""


@app.flow
def judge(lines: int) -> Verdict:
    return giveway.ask("Merge it?", Verdict, "\n".join(f"+ {line}" for line in range(lines)))


@app.flow
def pick() -> str:
    return giveway.ask("Which?", Literal["a long way of saying yes " * 6, "no"])


@app.flow(on_busy="replace", key="{shop}")
def replacing(shop: str = "a") -> None:
    giveway.sleep(3600)


@app.flow(on_busy="skip")
def skipping() -> None:
    giveway.sleep(3600)


app.queue("shut", slots=0)


@app.flow(on_busy="latest", queue="shut")
def newest() -> None:
    pass


@app.flow(key="{shop}")
def keyed(shop: str = "a") -> None:
    giveway.sleep(3600)


@app.flow
def greeter() -> str:
    return greet("ann")


@app.step
def say(first: int, end: int) -> None:
    for number in range(first, end):
        print(f"line {number}.")


@app.flow
def talkative(latch: str) -> None:
    say(0, 190)
    hold(latch)
    say(190, 300)


@dataclass
class Refund:
    amount: float
    reason: Literal["late", "broken"]
    note: str = "none"


@app.flow
def refund() -> Refund:
    return giveway.ask("How much goes back?", type=Refund)


@app.flow
def typed(
    count: int,
    day: datetime.date,
    code: str,
    tags: list[str] | None = None,
    size: Literal["s", "m"] = "s",
    dry: bool = True,
) -> str:
    return greet(f"{count + 1} {day:%d.%m.} {code!r} {tags} {size} {dry}")


@app.flow
def fails_once(marker: str) -> None:
    if not Path(marker).exists():
        Path(marker).touch()
        raise ValueError("not yet")


@app.flow
def chatty(lines: int) -> str:
    for number in range(lines):
        print(f"line {number}.")
    return "x" * 100_000


@app.flow(queue="parts", slots=4)
def part(latch: str = "", marker: str = "") -> None:
    if marker and not Path(marker).exists():
        raise ValueError("not yet")
    if latch:
        hold(latch)


@app.flow
def whole(parts: list[dict[str, str]]) -> None:
    runs = part.start_many(parts)
    giveway.gather([run for run, its in zip(runs, parts, strict=True) if "marker" not in its])
    giveway.gather(runs)


@app.flow
def tidy(latch: str, then: str) -> None:
    try:
        hold(latch)
    finally:
        hold(then)


@app.flow
def raises(message: str = "") -> None:
    if message:
        raise ValueError(message)


@app.step
def attach_all(folder: str) -> None:
    for path in sorted(Path(folder).iterdir()):
        giveway.current().attach(path)


@app.flow
def review(folder: str, details: str = "") -> bool:
    attach_all(folder)
    return giveway.ask("Merge it?", details=details)


@app.flow(slots=5)
def listen(name: str) -> Refund:
    return giveway.wait_for(name, Refund)


MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>"


@app.step(name=f"step {MARKUP}")
def echo(text: str) -> str:
    print(text)
    return text


@app.flow(name=f"flow {MARKUP}", queue=f"queue {MARKUP}", key="{text}")
def marked(text: str = MARKUP) -> None:
    """<img src=x onerror=alert(1)>"""
    echo(text)
    giveway.ask(text, type=Literal[MARKUP, "no"], details=text)
    raise ValueError(text)

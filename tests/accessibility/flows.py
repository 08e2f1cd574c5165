"""The benchmark's flows, and others whose names and texts are as long as they may be."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import giveway
from benchmarks.pages import app

SOLID = ("reconcile_warehouse_inventory_" * 7)[:200]
SPACED = ("Reconcile the stock of every warehouse " * 6)[:200]
DIFF = f"--- a/{SOLID}\n+++ b/{SOLID}\n@@ -1,2 +1,2 @@\n import os\n-{SOLID}\n+{SPACED}\n"

elsewhere = giveway.App(project=SOLID)
elsewhere.flow(name="sweep")(lambda: None)


@dataclass
class Verdict:
    choice: Literal["approve", "revise", SPACED]
    comment: str = ""


@app.step(name=SOLID)
def prepare(text: str) -> str:
    print(text, SPACED, sep="\n")
    giveway.current().attach(DIFF.encode(), SOLID + ".diff")
    return text


@app.step(name=SPACED)
def work() -> None:
    giveway.current().progress(1, 4)
    while not Path("released").exists():
        giveway.sleep(0.5)


@app.flow(name=SOLID, queue=SOLID, slots=6, key="{text}", version=SOLID)
def awkward(
    then: Literal["end", "fail", "ask", "listen", "work", "lend"],
    text: str = SOLID,
    dry: bool = True,
    tags: list[str] | None = None,
) -> str:
    """Compares the stock of every warehouse with the books, and asks a person about the rest."""
    prepare(text)
    match then:
        case "fail":
            raise ValueError(text)
        case "ask":
            giveway.ask(text, Verdict, DIFF)
        case "listen":
            giveway.wait_for(SOLID, Verdict)
        case "work":
            try:
                work()
            finally:
                work()
        case "lend":
            child()
    return text


@app.flow(name=SPACED, queue=SOLID)
def child() -> None:
    work()


@app.on("task_created", name=SOLID[:180], retries=0)
def unreachable(event: giveway.Notice) -> None:
    raise OSError(SOLID)

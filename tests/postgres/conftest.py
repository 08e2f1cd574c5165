import pytest
from support.waiting import until

from giveway.common.commands import Workers

FLOWS = """
import ctypes, os, pathlib, giveway
app = giveway.App()

def note(text):
    with open("notes", "a") as notes:
        print(text, os.getpid(), file=notes)

@app.step
def hold(name: str) -> None:
    note(f"begin-{name}")
    while not pathlib.Path(f"open-{name}").exists():
        giveway.sleep(0.005)

@app.step
def mark(name: str) -> None:
    note(name)

@app.step
def hog(seconds: int) -> None:
    note("hog")
    ctypes.PyDLL(None).sleep(seconds)  # a C call that keeps the GIL

@app.flow(queue="one")
def job(name: str) -> int:
    mark(f"first-{name}")
    hold(name)
    mark(f"last-{name}")
    return os.getpid()

@app.flow(queue="one")
def quick(name: str) -> None:
    note(f"in-{name}")
    mark(f"step-{name}")
    note(f"out-{name}")

@app.flow
def hogging(seconds: int) -> None:
    hog(seconds)

if __name__ == "__main__":
    import threading
    with app.worker():
        threading.Event().wait()
"""


class Fleet:
    """Workers in real processes, each as if on a machine of its own."""

    def __init__(self, site):
        self.site = site
        site.write("flows.py", FLOWS)
        self.job = site.app.flow(name="job", queue="one")(lambda name: None)
        self.quick = site.app.flow(name="quick", queue="one")(lambda name: None)
        self.hogging = site.app.flow(name="hogging")(lambda seconds: None)

    def workers(self):
        return [w for w in self.site.app.client.send(Workers()) if w["status"] == "working"]

    def add(self, how="supervised"):
        known = {worker["id"] for worker in self.workers()}
        process = self.site.spawn("worker") if how == "supervised" else self.site.python("flows.py")
        until(lambda: {worker["id"] for worker in self.workers()} - known, "a new worker")
        return process

    def notes(self):
        file = self.site.folder / "notes"
        return [line.split()[0] for line in file.read_text().splitlines()] if file.exists() else []

    def sees(self, note, times=1):
        until(lambda: self.notes().count(note) >= times, note)

    def open(self, name):
        (self.site.folder / f"open-{name}").touch()


@pytest.fixture
def fleet(site):
    return Fleet(site)

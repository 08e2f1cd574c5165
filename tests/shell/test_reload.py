import os
import signal

from support.waiting import reaches, until

FLOWS = """
    import pathlib, time, giveway

    app = giveway.App()

    @app.step
    def first(gate: str) -> str:
        with open("begun", "a") as begun:
            begun.write("x")
        while not pathlib.Path(gate).exists():
            time.sleep(0.01)
        return "{version}"

    @app.step
    def second() -> str:
        return "{version}"

    @app.flow(slots=2)
    def job(gate: str = ".") -> list[str]:
        return [first(gate), second()]
"""

EXTRA = """
    import giveway
    from settings import NUMBER

    app = giveway.App()

    @app.flow
    def extra() -> int:
        return NUMBER
"""


def says(worker, text, times=1):
    until(lambda: worker.log.read_text().count(text) >= times, f"the worker to say {text!r}")


def start(site, flow, *params):
    return site.app.run(site.json("start", flow, *params)["id"])


def test_an_edit_applies_to_the_next_step_and_interrupts_none(site, latch):
    file, gate = site.write("flows.py", FLOWS.format(version="old")), latch()
    site.env["GIVEWAY_TOKEN"] = "admin-token"
    worker = site.spawn("worker", "--grace", "0")
    says(worker, "Flows: job.")
    held = start(site, "job", f"gate={gate.path}")
    until((site.folder / "begun").exists)
    old = site.runner_of(held)
    template = old.parent()
    assert "GIVEWAY_TOKEN" not in old.environ()

    before = (
        file.stat()
    )  # the same size and second, which Python's bytecode cache cannot tell apart
    site.write("flows.py", FLOWS.format(version="new"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + 1))
    says(worker, "Reloaded.")
    assert start(site, "job").result() == ["new", "new"]
    assert held.status == "running"

    gate.open()
    assert held.result() == ["old", "new"]
    assert (site.folder / "begun").read_text() == "xx"
    until(lambda: not (old.is_running() or template.is_running()), "the old processes to end")


def test_new_repaired_unloadable_and_removed_files_are_noticed(site):
    worker = site.spawn("worker")
    says(worker, "No flows were found in flows.py or flows/.")

    site.write("settings.py", "NUMBER = 1 / 0")
    extra = site.write("flows/extra.py", EXTRA)
    says(worker, "extra.py does not load: line 3: ZeroDivisionError")
    site.write("settings.py", "NUMBER = 7")
    says(worker, "Reloaded. Flows: extra.")

    site.write("flows/nightly.yaml", "steps: [{name: greet, run: echo hello}]")
    says(worker, "Reloaded. Flows: extra, nightly.")

    crashing = site.write("flows/crashing.py", "import os; os._exit(3)")
    says(worker, "not loaded (exit status 3). Going on with the earlier ones.")

    @site.app.flow(name="extra")
    def stand_in() -> int: ...

    assert stand_in.start().result() == 7

    crashing.unlink()
    extra.unlink()
    (site.folder / "flows" / "nightly.yaml").unlink()
    says(worker, "No flows were found", times=3)


def test_sigterm_sets_a_deadline_for_a_process_that_is_retiring(site, latch):
    site.write("flows.py", FLOWS.format(version="old"))
    gate = latch()
    worker = site.spawn("worker", "--grace", "0")
    held = start(site, "job", f"gate={gate.path}")
    until((site.folder / "begun").exists)
    site.write("flows.py", FLOWS.format(version="newer"))
    says(worker, "Reloaded.")
    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 0

    gate.open()
    site.spawn("worker")
    reaches(held, "done")
    assert held.result() == ["newer", "newer"]

"""Starting Python, a shell step, and schedules that are not due."""

import statistics
import sys

from benchmarks import driving as d
from benchmarks import processes
from benchmarks.compare import IDLE_CPU
from benchmarks.flows import SCHEDULES
from benchmarks.rig import rig
from benchmarks.tally import Row
from giveway.operations.views import flows


def startup(options, tally):
    ours = {
        "import": [sys.executable, "-c", "import giveway; giveway.App"],
        "--help": [sys.executable, "-m", "giveway", "--help"],
    }
    theirs = [processes.python_of("dbos"), "-c", "import dbos"]
    for name, command in ours.items():
        row = Row(f"startup: {name}", "ms", ratio=3)
        tally.add(row, _ms_to_run(command, options.sized(5)))
        tally.add(row, _ms_to_run(theirs, options.sized(5)), "DBOS's import")


def _ms_to_run(command, count):
    processes.output_of(*command)  # compiles it, and fills the disk's cache
    samples = []
    for _ in range(count):
        started = d.now()
        processes.output_of(*command)
        samples.append(d.now() - started)
    return d.median_ms(samples)["value"]


def shell(options, tally):
    count, row = options.sized(100), Row("shell step", "ms", ratio=0.5)
    with rig(options.db, 1) as site:

        def each(flow, count):
            run = site.flows[flow].start(count)
            seconds = site.result(run)
            d.verify("stored steps", len(run.steps()), count if flow == "shell_steps" else 0)
            return seconds / count * 1000

        each("shell_steps", 1), each("bare_commands", 1)  # they load what they need
        turns = [(each("shell_steps", count), each("bare_commands", count)) for _ in range(5)]
    ours, bare = map(statistics.mean, zip(*turns, strict=True))
    tally.add(row, ours)
    tally.add(row, bare, "subprocess.run")


def schedules(options, tally):
    count = options.sized(10_000)
    with rig(options.db, 1, env={SCHEDULES: str(count)}) as site:
        measured = d.idle(site.worker.pid, options.sized(10))
        with site.app.client.reading() as sql:
            d.verify("schedules", flows.get(sql, site.app.project, "noop")["schedules"], count)
    tally.add(Row(f"{count:,} schedules: idle CPU", "%", under=IDLE_CPU), measured["cpu"])
    tally.add(Row(f"{count:,} schedules: memory", "MB"), measured["value"])

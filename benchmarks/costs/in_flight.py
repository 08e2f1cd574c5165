"""The memory of a worker with a great many async steps in flight, and few file descriptors."""

import resource
import tempfile
from pathlib import Path

from benchmarks import driving as d
from benchmarks.rig import rig
from benchmarks.tally import Row

STEPS = 10_000
DESCRIPTORS = 1024
_LOOKS = 2000  # times a second that the steps, taken together, look for their release


def play(options, tally):
    count = options.sized(STEPS)
    with (
        rig(options.db, count, descriptors=DESCRIPTORS) as site,
        tempfile.TemporaryDirectory() as at,
    ):
        begun = Path(at, "begun")  # each step adds a byte
        begun.touch()

        def have_all_begun():
            site.check_worker()
            for run in site.app.runs(status="failed", limit=1):
                raise d.Failed(f"Run {run.id} failed: {run.info()['error']}")
            return begun.stat().st_size >= count

        runs = site.flows["in_flight"].start_many([{"folder": at, "every": count / _LOOKS}] * count)
        d.until(have_all_begun, every=0.2)
        memory = d.memory(site.worker.pid)
        limits = d.of_each(site.worker.pid, lambda member: member.rlimit(resource.RLIMIT_NOFILE))
        d.verify("limits on descriptors", set(limits), {(DESCRIPTORS, DESCRIPTORS)})
        Path(at, "released").touch()
        began, ended = zip(*map(site.result, runs), strict=True)
        d.verify("attempts", begun.stat().st_size, count)
        d.verify("all in flight at once", max(began) < min(ended), True)
    tally.add(Row(f"{count:,} async steps in flight: memory", "MB", under=500), memory)

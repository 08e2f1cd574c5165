"""What the pages say as flows are edited, renamed, stopped and left without a worker."""

import re
from contextlib import closing

from support.server import Server
from support.waiting import until

FLOW = """
import pathlib, time, giveway
app = giveway.App()

@app.step
def tidy(latch):
    while not pathlib.Path(latch).exists():
        time.sleep(0.01)

@app.flow(queue="served")
def slow(latch: str):
    try:
        giveway.sleep(3600)
    finally:
        tidy(latch)

@app.flow(queue="other", cron="@yearly")
def {name}(): ...
"""


def test_flows_are_flagged_and_retired_and_a_form_acts_once_across_a_reload(site, sign_in, latch):
    site.write("flows.py", FLOW.format(name="old"))
    (site.folder / "flows").mkdir()
    for name, queue in (("fits", "ser"), ("unfit", "shop-")):
        text = f"params: {{x: }}\nqueue: {queue}${{{{ params.x }}}}\nsteps: [{{sleep: 0}}]"
        site.write(f"flows/{name}.yaml", text)
    server = Server(site, "--queue", "served")
    with server.api as api, closing(sign_in(server, "admin")) as admin:
        assert re.search(
            r"old idle no worker .*waits for a worker.* slow idle no out", admin.words("/flows")
        )
        assert re.search("fits idle no out.* unfit idle no worker", admin.words("/flows"))
        form = {"once": "1", "title": "Sweep"}
        task = admin.submit("/tasks", **form).headers["location"]
        api.ok("PUT", "/projects/default/schedules/hourly", {"flow": "old", "cron": "@hourly"})

        site.write("flows.py", "def (")
        until(lambda: "does not load" in admin.words("/flows"))
        site.write("flows.py", FLOW.format(name="new"))
        until(lambda: "new idle" in admin.words("/flows"))
        assert not re.search("old |does not load", admin.words("/flows"))
        assert "old idle retired" in admin.words("/flows?retired=1")
        old = api.ok("GET", "/projects/default/flows/old")
        assert (old["retired"], old["next_tick"], old["import_error"]) == (True, None, None)
        assert api.ok("GET", "/projects/default/schedules/hourly")["next_tick"] is None
        assert admin.words("/schedules").count("UTC flow retired") == 2
        assert re.search("Next tick ?flow retired", admin.words("/schedule?name=hourly"))
        assert admin.submit("/tasks", **form).headers["location"] == task

        run = api.reaches(api.start("slow", {"latch": str((held := latch()).path)}), "blocked")
        api.ok("POST", f"/runs/{run['id']}/stop")
        assert "slow stopping" in admin.words("/flows")
        held.open()

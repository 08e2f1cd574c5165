"""A form that sends several commands acts once, even if it is cut off half way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from support.server import Server

FLOWS = """
import os, giveway
from giveway.operations import tasks

app = giveway.App()
app.queue("shut", slots=0)

@app.flow(queue="shut")
def sweep(): ...

def dispatch(context, task_id, dispatch=tasks.dispatch):
    if task_id == 5:
        raise giveway.StorageError("The disk is full.")
    if task_id == 8:
        os._exit(1)
    return dispatch(context, task_id)

tasks.dispatch = dispatch
"""
PATH = "/tasks/found/dispatch?column=to_do"


def send(visitor, form):
    data = {"csrf": visitor.csrf, **form}
    return visitor.post(PATH, data=data, headers={"Accept": "application/json"}).json()


def agreed(visitor, among):
    form = {"among": among, "once": among}
    return form | send(visitor, form)["amended"]


@pytest.mark.on()
def test_a_bulk_action_acts_once_through_copies_an_error_and_a_crash(site, sign_in):
    def dispatched():
        return sorted(run.info()["task_id"] for run in site.app.runs())

    site.write("flows.py", FLOWS)
    server = Server(site)
    with server.api as api, closing(sign_in(server, "admin")) as admin:
        for number in range(9):
            api.ok("POST", "/projects/default/tasks", {"title": f"Room {number}", "flow": "sweep"})
        with ThreadPoolExecutor() as pool:
            copies = pool.map(send, [admin] * 3, [agreed(admin, "1-3")] * 3)
        said = sorted(copy["said"] for copy in copies)
        again = "This form had been sent before, so it did nothing now. Earlier: "
        assert said == ["Dispatched 3 tasks.", *[f"{again}Dispatched 3 tasks."] * 2]

        form = agreed(admin, "4-6")
        assert "is full. The form may have been carried out, or part" in send(admin, form)["detail"]
        assert "has been sent before" in send(admin, form)["detail"]
        assert dispatched() == [1, 2, 3, 4]

        form = agreed(admin, "7-9")
        with pytest.raises(httpx.TransportError):
            send(admin, form)
    server.process.terminate()
    server.process.wait()

    with site.app.client.db.writing() as sql:  # This spares the wait for the first copy.
        sql.run("UPDATE giveway_receipts SET at = at - 60 WHERE client < 0")
    site.write("flows.py", FLOWS.partition("def dispatch")[0])
    server = Server(site)
    with server.api, closing(sign_in(server, "admin")) as admin:
        assert "may have been carried out, or part of it" in send(admin, form)["detail"]
        assert dispatched() == [1, 2, 3, 4, 7]
        assert send(admin, agreed(admin, "1-9"))["said"] == "Dispatched 4 tasks."
        assert dispatched() == [*range(1, 10)]

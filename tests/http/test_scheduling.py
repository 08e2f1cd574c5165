"""The scheduling rules, as a client of the API sees them. A queue has one slot unless set."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.waiting import until

pytestmark = pytest.mark.on()


class Job:
    """A task whose run executes until it is let go."""

    def __init__(self, board, flow, project="default", params=None, **fields):
        self.api, self.latch = board.api, board.latch()
        params = {"latch": str(self.latch.path)} if params is None else params
        body = {"title": "job", "flow": flow, "params": params, "queue": board.queue, **fields}
        self.task = self.api.ok("POST", f"/projects/{project}/tasks", body)["id"]

    @property
    def run(self):
        latest = self.api.ok("GET", f"/tasks/{self.task}")["flow_run"]
        return latest and self.api.run(latest["id"])

    @property
    def id(self):
        return self.run["id"]

    @property
    def status(self):
        return self.run["status"]

    def dispatch(self):
        self.api.ok("POST", f"/tasks/{self.task}/dispatch")
        return self

    def stop(self):
        self.api.ok("POST", f"/runs/{self.id}/stop")

    def mark_done(self):
        self.api.ok("PATCH", f"/tasks/{self.task}", {"done": True})

    def blocks(self, other, method="POST"):
        self.api.ok(
            method, "/relations", {"task": self.task, "kind": "blocks", "other": other.task}
        )
        return self

    def reaches(self, status):
        return self.api.reaches(until(lambda: self.run, "a run")["id"], status)

    def go_on_to(self, status):
        self.latch.open()
        return self.reaches(status)

    def finish(self):
        return self.go_on_to("done")


class Board:
    def __init__(self, api, latch, queue):
        self.api, self.latch, self.queue = api, latch, queue

    def job(self, flow="work", **fields):
        return Job(self, flow, **fields)

    def holder(self, **fields):
        """Begun, and short of its Wait. After the Wait it executes until `after` opens."""
        before, after = self.latch(), self.latch()
        params = {"latch": str(before.path), "after": str(after.path)}
        job = self.job("holder", params=params, **fields).dispatch()
        job.latch, job.after = before, after
        assert job.status == "running"
        return job

    def person(self):
        return self.job(None, params={})

    def slots(self, count):
        self.api.ok("PUT", f"/projects/default/queues/{self.queue}", {"slots": count})

    def view(self, queue=None):
        return self.api.ok("GET", f"/projects/default/queues/{queue or self.queue}")

    def ids(self, part):
        return [run["id"] for run in self.view()[part]]

    def executing(self, queue=None):
        return [run["id"] for run in self.view(queue)["going"] if run["executing"]]

    def events(self, run_id, kind):
        found = self.api.ok("GET", f"/runs/{run_id}/events")["items"]
        return [event for event in found if event["kind"] == kind]


@pytest.fixture
def board(api, latch, queue):
    return Board(api, latch, queue)


def end(holder):
    holder.after.open()
    return holder.finish()


def test_a_blocker_begins_on_its_holders_slot(board):
    holder = board.holder()
    blocker = board.job().blocks(holder)
    assert holder.go_on_to("blocked")["waits_on"] == [blocker.task]
    going = [(run["id"], run["behind"], run["lent_by"]) for run in board.view()["going"]]
    assert going == [(holder.id, 0, None), (blocker.id, 0, holder.id)]
    assert board.events(blocker.id, "dequeued")[0]["data"]["lent_by"] == holder.id
    blocker.finish()
    assert end(holder)["result"] == [blocker.task]
    assert board.ids("done_today") == [holder.id, blocker.id]


def test_five_blockers_take_turns_on_the_one_slot(board):
    holder = board.holder()
    blockers = [board.job().blocks(holder) for _ in range(5)]
    holder.go_on_to("blocked")
    ids = [blocker.id for blocker in blockers]
    for turn, blocker in enumerate(blockers):
        view = board.view()
        assert [run["status"] for run in view["going"]] == ["blocked", "running"]
        assert (view["going"][1]["id"], view["going"][1]["lent_by"]) == (ids[turn], holder.id)
        behind = [(run["behind"], run["id"]) for run in view["queued"]]
        assert behind == list(enumerate(ids[turn + 1 :], 1))
        blocker.finish()
    assert holder.status == "running"
    end(holder)


def test_a_blocker_shows_its_live_run_and_not_an_earlier_stopped_one(board):
    holder = board.holder()
    blockers = [board.job().blocks(holder) for _ in range(5)]
    earlier = blockers[4].dispatch().id
    blockers[4].stop()
    assert [shown["undispatched"] for shown in holder.run["blockers"]] == [True] * 5
    shown = holder.go_on_to("blocked")["blockers"]
    assert [one["flow_run"]["status"] for one in shown] == ["running"] + ["queued"] * 4
    assert shown[4]["flow_run"]["id"] > earlier
    assert [one["undispatched"] for one in shown] == [False] * 5
    for blocker in blockers:
        blocker.finish()
    end(holder)


def test_lent_slots_keep_to_a_lowered_limit(board):
    board.slots(2)
    first, second = board.holder(), board.holder()
    board.slots(1)
    for_first, for_second = board.job().blocks(first), board.job().blocks(second)
    first.go_on_to("blocked")
    assert for_first.status == "queued"
    second.go_on_to("blocked")
    assert (for_first.status, for_first.run["lent_by"]) == ("running", first.id)
    assert for_second.status == "queued"
    for_first.finish()
    assert (first.status, for_second.status) == ("running", "queued")
    end(first)
    assert for_second.finish()["lent_by"] == second.id
    end(second)


def test_a_blocker_in_another_projects_full_queue_waits_its_turn(board):
    occupant = board.job(project="other").dispatch()
    holder = board.holder()
    blocker = board.job(project="other").blocks(holder)
    holder.go_on_to("blocked")
    assert (blocker.status, blocker.run["behind"]) == ("queued", 1)
    occupant.finish()
    assert (blocker.status, blocker.run["lent_by"]) == ("running", None)
    blocker.finish()
    end(holder)


def test_a_plan_follows_the_standing_of_its_blocked_step(board):
    plan = board.job("plan", params={})
    step = board.job(parent=plan.task)
    errand = board.person().blocks(step)
    plan.dispatch().reaches("blocked")
    assert (step.status, step.run["waits_on"]) == ("queued", [errand.task])
    step.stop()
    assert plan.status == "needs_you"
    step.dispatch()
    assert (plan.status, step.status) == ("blocked", "queued")
    errand.mark_done()
    assert (step.status, step.run["lent_by"]) == ("running", plan.id)
    step.finish()
    plan.reaches("done")


def test_a_branch_is_listed_only_while_it_has_runs(board, api):
    def is_listed():
        found = api.ok("GET", "/queues", limit=1000, runs=0)["items"]
        return "feature/login" in [queue["name"] for queue in found]

    plan = board.job("plan", params={}, branch="feature/login")
    step = board.job(parent=plan.task, queue=None)
    errand = board.person().blocks(step)
    assert not is_listed()
    plan.dispatch()
    assert step.reaches("queued")["queue"] == "feature/login" and is_listed()
    errand.mark_done()
    assert step.status == "running" and is_listed()
    step.finish()
    plan.reaches("done")
    assert not is_listed()


def test_a_borrower_lends_in_its_turn(board):
    holder = board.holder()
    middle = board.job("holder").blocks(holder)
    holder.go_on_to("blocked")
    last = board.job().blocks(middle)
    middle.go_on_to("blocked")
    assert (last.status, last.run["lent_by"]) == ("running", middle.id)
    last.finish()
    end(holder)


def test_an_unrelated_run_never_gets_a_paused_runs_slot(board):
    holder = board.holder()
    unrelated = board.job().dispatch()
    blocker = board.job().blocks(holder)
    holder.go_on_to("blocked")
    assert (blocker.status, unrelated.status) == ("running", "queued")
    blocker.finish()
    assert (holder.status, unrelated.status) == ("running", "queued")
    end(holder)
    assert (unrelated.status, unrelated.finish()["lent_by"]) == ("running", None)


def test_a_borrower_moves_over_to_make_room(board):
    board.slots(2)
    first, second = board.holder(), board.holder()
    shared, own = board.job().blocks(first).blocks(second), board.job().blocks(first)
    first.go_on_to("blocked")
    assert (shared.run["lent_by"], own.status) == (first.id, "queued")
    second.go_on_to("blocked")
    assert board.executing() == [shared.id, own.id]
    assert own.run["lent_by"] == first.id
    for job in (shared, own):
        job.finish()
    end(first)
    end(second)


def test_no_slots_begin_nothing_not_even_on_a_lent_one(board, api):
    holder = board.holder()
    blocker = board.job().blocks(holder)
    board.slots(0)
    holder.go_on_to("blocked")
    assert blocker.status == "queued"
    assert api.ok("GET", f"/runs/{holder.id}/why")["cause"] == "no_slots"
    board.slots(1)
    assert (blocker.status, blocker.finish()["lent_by"]) == ("running", holder.id)
    end(holder)


def test_a_blocker_added_during_the_wait_is_queued_and_waited_for(board):
    holder = board.holder()
    first = board.job().blocks(holder)
    holder.go_on_to("blocked")
    late = board.job().blocks(holder)
    assert (late.status, holder.run["waits_on"]) == ("queued", [first.task, late.task])
    first.finish()
    assert (holder.status, late.status) == ("blocked", "running")
    late.finish()
    end(holder)


def test_a_blockers_own_blocker_borrows_the_slot_first(board):
    holder = board.holder()
    blocker = board.job().blocks(holder)
    deepest = board.job().blocks(blocker).dispatch()
    holder.go_on_to("blocked")
    assert (deepest.status, deepest.run["lent_by"]) == ("running", holder.id)
    assert (blocker.status, blocker.run["waits_on"]) == ("queued", [deepest.task])
    deepest.finish()
    assert blocker.finish()["lent_by"] == holder.id
    end(holder)


def start_thrice(api, latch, flow):
    latches = [latch() for _ in range(3)]
    ids = [api.start(flow, {"latch": str(one.path)}) for one in latches]
    assert flow_status(api, flow) == "running_and_queued"
    return ids, latches


def flow_status(api, flow):
    return api.ok("GET", f"/projects/default/flows/{flow}")["status"]


def finish_in_order(api, ids, latches):
    for turn, latch in enumerate(latches):
        waiting = ["queued"] * (len(ids) - turn - 1)
        assert [api.run(run_id)["status"] for run_id in ids[turn:]] == ["running", *waiting]
        latch.open()
        api.reaches(ids[turn], "done")


def test_starting_a_running_flow_queues_it(api, latch):
    ids, latches = start_thrice(api, latch, "twice")
    entries = api.ok("GET", "/projects/default/flows/twice/queue")["items"]
    dispatched = {entry["flow_execution_id"]: entry["dispatched"] for entry in entries}
    assert dispatched == dict(zip(ids, [True, False, False], strict=True))
    finish_in_order(api, ids, latches)
    assert flow_status(api, "twice") == "idle"


def test_stopping_a_flow_lets_no_queued_run_slip_in(api, latch):
    ids, _ = start_thrice(api, latch, "halted")
    api.ok("POST", "/projects/default/flows/halted/stop")
    began = [api.reaches(run_id, "stopped")["began_at"] is not None for run_id in ids]
    assert began == [True, False, False]
    assert flow_status(api, "halted") == "idle"


def test_force_removal_replaces_the_running_run_and_keeps_the_queued(api, latch):
    (running, *queued), (_, *latches) = start_thrice(api, latch, "forced")
    own = latch()
    forced = api.start("forced", {"latch": str(own.path)}, force_removal=True)
    api.reaches(running, "stopped")
    finish_in_order(api, [forced, *queued], [own, *latches])


def test_holders_that_need_each_others_queues_all_finish(board, queue):
    second = f"{queue}/2"
    here, there = board.holder(), board.holder(queue=second)
    for_here, for_there = board.job(queue=second).blocks(here), board.job().blocks(there)
    here.go_on_to("blocked")
    assert for_here.status == "queued"
    there.go_on_to("blocked")
    assert (board.executing(), board.executing(second)) == ([], [for_here.id])
    for_here.finish()
    assert (board.executing(), board.executing(second)) == ([here.id], [])
    end(here)
    assert (board.executing(), board.executing(second)) == ([for_there.id], [])
    for_there.finish()
    end(there)


def test_a_holder_resumes_only_once_its_borrower_is_off_the_slot(board):
    holder = board.holder()
    unrelated = board.job().dispatch()
    borrower = board.job().blocks(holder)
    holder.go_on_to("blocked")
    borrower.blocks(holder, "DELETE")
    assert (holder.status, borrower.status) == ("blocked", "running")
    borrower.finish()
    assert (holder.status, unrelated.status) == ("running", "queued")
    end(holder)
    unrelated.finish()


@pytest.mark.on("sqlite")  # for time's sake
def test_a_flow_calls_itself_a_thousand_deep(api):
    assert api.reaches(api.start("descend", {"depth": 1000}), "done")["result"] == 1000


def test_a_released_run_and_the_holder_of_its_slot_do_not_deadlock(board):
    released = board.job("releaser").dispatch()
    errand = board.person().blocks(released)
    released.go_on_to("needs_you")
    holder = board.holder()
    same_key = board.job("keyed").blocks(holder)
    holder.go_on_to("blocked")
    assert same_key.status == "queued"
    errand.mark_done()
    ended = released.reaches("done")
    assert board.executing() == [same_key.id]
    assert same_key.finish()["began_at"] >= ended["ended_at"]
    end(holder)


def test_a_stopped_run_keeps_its_slot_until_its_child_has_ended(board):
    parent = board.job("plan", params={})
    child = board.job("slow_to_stop", parent=parent.task)
    parent.dispatch()
    until(Path(f"{child.latch.path}.reached").exists)
    unrelated = board.job().dispatch()
    parent.stop()
    assert [job.status for job in (parent, child, unrelated)] == ["stopping", "stopping", "queued"]
    assert board.executing() == [child.id]
    child.go_on_to("stopped")
    assert (parent.status, unrelated.status) == ("stopped", "running")
    unrelated.finish()


def test_a_retried_parent_keeps_the_children_that_were_done(api, tmp_path):
    parent = api.start("fan", {"folder": str(tmp_path)})
    assert "blade 3 is bent" in api.reaches(parent, "failed")["error"]
    children = api.ok("GET", "/runs", parent_id=parent, status="done")["items"]
    done = [str(child["params"]["number"]) for child in children]
    assert done
    (tmp_path / "mended").touch()
    api.ok("POST", f"/runs/{parent}/retry")
    assert api.reaches(parent, "done")["result"] == list(range(1, 11))
    executed = (tmp_path / "executed").read_text().split()
    assert [executed.count(number) for number in done] == [1] * len(done)
    assert executed.count("3") == 2


def test_starts_that_arrive_together_each_get_their_own_run_and_place(api, queue):
    api.ok("PUT", f"/projects/default/queues/{queue}", {"slots": 0})

    def start(number):
        body = {"params": {"text": str(number)}, "queue": queue}
        return api.ok("POST", "/projects/default/flows/echo/start", body)

    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(start, range(24)))
    assert [run["params"] for run in runs] == [{"text": str(number)} for number in range(24)]
    assert {run["behind"] for run in runs} <= set(range(1, 25))
    listed = api.ok("GET", "/runs", queue=queue)["items"]
    assert [run["behind"] for run in listed] == list(range(24, 0, -1))
    api.ok("POST", f"/runs/{listed[5]['id']}/bump")
    listed = api.ok("GET", "/runs", queue=queue, limit=5)["items"]
    assert [run["behind"] for run in listed] == list(range(24, 19, -1))
    api.ok("POST", "/projects/default/flows/echo/stop")

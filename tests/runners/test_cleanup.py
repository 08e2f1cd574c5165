"""`Stopped`, `finally` blocks and declared cleanups, in each kind of runner."""

import signal

import pytest
from support.observing import one_after_another
from support.waiting import reaches, until

import giveway

FLOWS = "cleanup"
PAUSED = {"sleep": "blocked", "question": "needs_you", "child": "blocked", "paused": "needs_you"}


def stop_at(place, run, note, way=None):
    place.sees(run, note)
    if way in PAUSED:
        reaches(run, PAUSED[way])
    run.stop()
    reaches(run, "stopped")
    return place.notes(run)


def kinds(run):
    return [event.kind for event in run.events()]


@pytest.mark.parametrize("way", ["step", "command", "sleep", "question", "child", "last step"])
def test_finally_runs_once_after_a_stop(anywhere, way):
    run = anywhere.start("locked", way=way)
    assert stop_at(anywhere, run, "work", way) == ["lock", "work", "unlock"]
    assert run.steps()[-1]["kind"] == "cleanup"


def test_a_step_that_ends_as_the_stop_comes_is_cleaned_up_after(anywhere):
    run = anywhere.start("stopped_as_it_locks")
    assert stop_at(anywhere, run, "lock") == ["lock", "unlock"]


def test_a_with_block_is_left_properly(anywhere):
    assert stop_at(anywhere, anywhere.start("with_block"), "work") == ["lock", "work", "unlock"]


def test_a_flow_that_swallows_it_gets_it_again(anywhere):
    run = anywhere.start("swallowing")
    assert stop_at(anywhere, run, "work 0") == ["work 0", "caught 0", "caught 1"]


def test_a_flows_timeout_cleans_up_and_fails_it(anywhere):
    run = anywhere.start("timed")
    with pytest.raises(giveway.RunFailed, match=r"more than 0\.3 s"):
        run.result()
    assert anywhere.notes(run)[-1] == "unlock"


@pytest.mark.parametrize("mode", ["process", "shared"])
def test_cleanup_follows_a_step_that_had_to_be_interrupted_or_killed(workers, mode):
    place = workers(mode)
    runs = [place.start("locked", way="hang"), place.start("declared", then="hang")]
    for run in runs:
        place.sees(run, "work")
        run.stop()
    giveway.gather(runs, return_exceptions=True)
    assert place.notes(runs[0]) == ["lock", "work", "unlock"]
    assert [note.split()[0] for note in place.notes(runs[1])[-3:]] == ["work", "release", "release"]


@pytest.mark.parametrize("works", [True, False])
def test_cleanup_may_sleep_retry_and_start_detached_runs(anywhere, works):
    run = anywhere.start("busy_cleaner", works=works)
    tries = ["unlock 1, stopping=False", "unlock 2, stopping=False"]
    assert stop_at(anywhere, run, "work") == ["work", "a command", "started True", *tries]
    assert len([one for one in anywhere.app.runs() if one.info()["parent_id"] == run.id]) == 1
    errors = [event.data["error"] for event in run.events() if event.kind == "cleanup_failed"]
    assert ["the lock server is away" in error for error in errors] == [True] * (not works)


def test_cleanup_ends_at_its_timeout_or_a_forced_stop(anywhere):
    timed, forced = anywhere.start("slow_to_clean"), anywhere.start("patient_cleaner")
    assert stop_at(anywhere, timed, "work") == ["work", "unlock"]
    forced.stop()
    anywhere.sees(forced, "unlock")
    assert (forced.status, forced.why().cause) == ("stopping", "stopping")
    anywhere.cli("stop", "--run", forced.id, "--force")
    reaches(forced, "stopped")
    assert anywhere.notes(forced) == ["work", "unlock"]
    assert "cleanup_skipped" in set(kinds(timed)) & set(kinds(forced))


def test_a_forced_stop_skips_the_cleanup(anywhere):
    run = anywhere.start("declared", then="step")
    anywhere.sees(run, "work")
    run.stop(force=True)
    reaches(run, "stopped")
    assert anywhere.notes(run)[-1] == "work"


def test_a_paused_run_with_nothing_to_clean_up_ends_at_once(anywhere):
    run = anywhere.start("idle")
    reaches(run, "blocked")
    run.stop()
    assert kinds(run)[-2:] == ["blocked", "run_ended"]


@pytest.mark.parametrize("way", ["gather", "group"])
def test_branches_clean_up_once_their_steps_have_ended(anywhere, way):
    notes = stop_at(anywhere, anywhere.start("branches", way=way), "work")
    assert notes[:2] == ["work", "work is over"]
    assert sorted(notes[2:]) == ["branch's unlock", "branch's unlock is over", "caught", "unlock"]


@pytest.mark.parametrize("way", ["paused", "asyncio's sleep"])
def test_an_async_flow_gets_stopped_where_it_waits(anywhere, way):
    run = anywhere.start("branches", way=way)
    until(run.steps)
    assert stop_at(anywhere, run, "work", way) == ["work", "caught", "unlock"]


@pytest.mark.parametrize("then", ["return", "step", "sleep"])
def test_declared_cleanups_run_latest_first(anywhere, then):
    run = anywhere.start("declared", then=then)
    if then == "return":
        assert run.result() == "finished"
    else:
        stop_at(anywhere, run, "work", then)
    assert [note.split()[:2] for note in anywhere.notes(run)[-2:]] == [
        ["release", "b"],
        ["release", "a"],
    ]


def test_a_cleanup_that_fails_fails_the_run_and_holds_up_no_other(anywhere):
    run = anywhere.start("declared", then="return", first="stuck")
    with pytest.raises(giveway.RunFailed, match="OSError: it is in use"):
        run.result()
    assert sum(note.startswith("release") for note in anywhere.notes(run)) == 2


def test_each_attempt_sets_up_and_cleans_up(anywhere):
    run = anywhere.start("declared_twice")
    run.result()
    assert anywhere.notes(run) == ["close session"] * 2


@pytest.mark.on()
def test_a_retry_runs_both_again_and_what_used_the_old_result(place):
    place.use(FLOWS).work()
    run = place.start("declared", then="fail")
    reaches(run, "failed")
    place.open("mended")
    assert run.retry().result() == "finished"
    assert place.notes(run) == [
        note
        for mark in (f"{run.id}-0", f"{run.id}-1")
        for note in (
            "acquire a",
            "acquire b",
            f"use a {mark}",
            f"release b {mark}",
            f"release a {mark}",
        )
    ]


def test_a_failed_run_cleans_up_after_its_children_have_ended(place):
    place.use(FLOWS).work()
    run = place.start("declared", then="fail beside a child")
    (child,) = until(lambda: place.app.runs("inner"))
    place.sees(child, "child")
    place.open("child-has-begun")
    place.sees(child, "child's unlock")
    assert (run.status, place.notes(run)[-1]) == ("stopping", "wait")
    place.open("child-may-end")
    with pytest.raises(giveway.RunFailed, match="it went wrong"):
        run.result()
    assert place.notes(run)[-1].startswith("release a")


@pytest.mark.on()
@pytest.mark.parametrize("killed_at", [None, "the pause", "the child's end", "the unlock"])
def test_the_child_ends_then_its_parent_unlocks_then_the_next_begins(place, killed_at):
    place.use(FLOWS).env["GIVEWAY_LEASE"] = "2"
    place.work()

    def reach(point):
        if point == killed_at:
            place.worker.kill()
            place.work()

    holder, unrelated = place.start("holder"), place.start("unrelated")
    (child,) = until(lambda: place.app.runs("inner"))
    place.sees(child, "child")
    reach("the pause")
    place.sees(child, "child", times=1 + (killed_at == "the pause"))
    holder.stop()
    place.sees(child, "child's unlock")
    reach("the child's end")
    assert place.notes(holder) == ["lock"]
    place.open("child-may-end")
    place.sees(holder, "unlock")
    assert (child.status, holder.status, unrelated.status) == ("stopped", "stopping", "queued")
    reach("the unlock")
    place.open("holder-may-end")
    unrelated.result()
    assert place.notes(holder) == ["lock"] + ["unlock"] * (1 + (killed_at == "the unlock"))
    assert [step["status"] for step in holder.steps() if step["kind"] == "cleanup"] == ["done"]
    assert holder.status == "stopped" and one_after_another(holder, unrelated)


def test_ctrl_c_lets_giveway_run_clean_up(place):
    place.use(FLOWS)
    script = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from giveway.cli.main import main; main()"
    )
    command = place.python("-c", script, "run", "locked", "way=step")
    (run,) = until(place.app.runs)
    place.sees(run, "work")
    command.send_signal(signal.SIGINT)
    assert command.wait() == 1
    assert (run.status, place.notes(run)) == ("stopped", ["lock", "work", "unlock"])


def test_a_cleanup_must_be_a_step_that_takes_the_result(app):
    with pytest.raises(giveway.InvalidInput, match="cleanup must be a step"):
        app.step(cleanup=print)(lambda: None)
    with pytest.raises(giveway.InvalidInput, match="is called with the result of step 'lock'"):
        app.step(name="lock", cleanup=app.step(lambda: None))(lambda: None)

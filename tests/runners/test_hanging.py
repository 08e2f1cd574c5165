"""Code that hangs or crashes ends, and touches no other run."""

import psutil
import pytest
from support.waiting import reaches, until

import giveway

FLOWS = "hanging"
WAYS = ["socket", "program", "C call", "GIL", "regex", "stubborn"]


def pids(place, run):
    return [note for note in place.notes(run) if note.isdigit()]


@pytest.mark.on()
def test_a_timeout_ends_any_step_and_its_retry_goes_on_in_another_process(place):
    place.use(FLOWS).work()
    bystander = place.start("healthy", gate="gate")
    runs = [place.start("timing_out", way=way) for way in WAYS]
    runs.append(place.start("on_a_thread", way="socket"))
    why = until(lambda: (why := runs[2].why()).cause == "overdue" and why)
    assert "past the timeout of step hang#1" in why.summary and "killed" in why.summary
    assert giveway.gather(runs) == [False] * len(runs)
    for run in runs:
        assert len(set(pids(place, run))) == 2
        assert [step["status"] for step in run.steps()] == ["retrying", "done"]
        assert "step 'hang' took more than 0.2 s" in run.steps()[0]["error"]
        assert "worker_lost" not in [event.kind for event in run.events()]
    place.open("gate")
    bystander.result()
    assert place.notes(bystander) == ["work"]


def test_a_stop_ends_any_step_or_body_and_spares_an_earlier_runs_daemon(place):
    place.use(FLOWS).work()
    daemon = psutil.Process(place.start("daemon").result())
    try:
        ways = sorted(WAYS, key=lambda way: way != "C call")  # its runner has to be killed
        runs = [place.start("stuck", way=w, in_its_body=b) for w in ways for b in (False, True)]
        for run in runs:
            place.sees(run, "began")
            run.stop()
        giveway.gather(runs, return_exceptions=True)
        assert {(run.status, place.notes(run).count("began")) for run in runs} == {("stopped", 1)}
        for file in place.folder.glob("pid-*"):
            assert not psutil.pid_exists(int(file.read_text())) or is_zombie(int(file.read_text()))
        assert not is_zombie(daemon.pid)
    finally:
        daemon.kill()


def is_zombie(pid):
    return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_timeouts_in_the_midst_of_logging_leave_logging_usable(anywhere):
    for _ in range(2):
        runs = [anywhere.start("timing_out", way="logging") for _ in range(4)]
        assert giveway.gather(runs) == [False] * 4
    assert anywhere.start("healthy").result()


def test_an_interrupt_in_an_embedded_worker_leaves_no_lock_held(workers):
    place = workers("embedded")
    for _ in range(3):
        errors = giveway.gather(place.start_many("contending", [{}] * 6), return_exceptions=True)
        assert all("TimeoutError" in str(error) for error in errors)
    assert place.start("lock_is_free").result()


def test_an_embedded_worker_says_why_it_cannot_end_a_step(place):
    place.use(FLOWS).work("embedded")
    run = place.start("timing_out", way="socket")
    until(lambda: run.why().cause == "overdue")
    assert "cannot kill it" in run.why().summary


@pytest.mark.parametrize("mode", ["process", "shared"])
def test_runs_that_crash_are_failed_and_no_other(place, mode):
    place.use(FLOWS).work(mode)
    healthy = place.start_many("healthy", [{"gate": "gate"}] * 10)
    for run in healthy:
        place.sees(run, "work")
    guilty = place.start_many("poison", [{}] * 3)
    for error in giveway.gather(guilty, return_exceptions=True):
        assert "Its process died 5 times" in str(error) and "Segmentation fault" in str(error)
    until(lambda: {run.status for run in healthy} == {"running"}, "all to execute at once")
    place.open("gate")
    giveway.gather(healthy)
    if mode == "process":
        assert {len(place.notes(run)) for run in healthy} == {1}
    assert [line["text"] for line in guilty[0].logs()][-5:] == ["about to crash"] * 5


def test_a_shared_runner_with_stuck_code_lets_its_other_runs_finish_their_step(alone):
    healthy = alone.start("sharing_and_healthy", gate="shared-gate")
    alone.sees(healthy, "work")
    stuck = alone.start("sharing_and_stuck")
    until(lambda: stuck.why().cause == "overdue")
    assert "That runner takes no more runs" in stuck.why().summary
    alone.open("shared-gate")
    first, second = healthy.result()
    assert stuck.result() is False
    assert pids(alone, stuck) == [str(first), str(second)] and first != second
    assert alone.notes(healthy) == ["work", "work"]


def test_an_async_attempt_is_over_only_when_its_threads_and_programs_are(anywhere):
    threaded, spawning = (anywhere.start("uploading", way=way) for way in ("thread", "program"))
    assert spawning.result() is False
    reaches(threaded, "failed")
    assert anywhere.notes(threaded) == ["thread begins", "thread ends"] * 2


def test_an_async_step_that_blocks_its_loop_times_out(anywhere):
    run = anywhere.start("uploading", way="blocking")
    assert run.result() is False
    assert [step["status"] for step in run.steps()] == ["retrying", "done"]

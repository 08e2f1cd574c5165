"""What a process of its own, or a fork, changes for an ordinary program."""

import asyncio
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.waiting import reaches, until

import giveway

FLOWS = "process"


def together(place, flow, count, gate, **params):
    """The results of runs that have all been executing at the same time."""
    runs = place.start_many(flow, [{"gate": gate, **params}] * count)
    for run in runs:
        until(lambda run=run: place.notes(run))
    place.open(gate)
    return giveway.gather(runs)


@pytest.fixture(scope="module")
def url():
    class Hello(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_all_output_is_in_the_log_once_and_in_order(alone):
    run = alone.start("printing")
    run.result()
    in_step = ["python", "program", "python again", "C", "thread", "thread's record", "process"]
    assert [(line["step"], line["text"]) for line in run.logs()] == [
        (None, "before"),
        *(("noisy#1", text) for text in [*in_step, "token ***"]),
        (None, "after"),
    ]
    assert [line["source"] for line in run.logs()][-4:-1] == ["warning", "stdout", "stderr"]
    until(lambda: "token ***" in alone.worker.log.read_text())
    assert os.environ["PATH"] not in alone.worker.log.read_text()
    assert alone.worker.log.read_text().count("program\n") == 1


def test_c_code_may_print_more_than_a_pipe_holds(alone):
    run = alone.start("flooding")
    run.result()
    assert len(run.logs()) == 1000


def test_a_record_is_stored_once_and_formatters_are_respected(anywhere):
    run = anywhere.start("logging_an_error")
    run.result()
    assert [line["text"] for line in run.logs()].count("no such article") == 1
    assert {line["source"] for line in run.logs()} == {"error"}
    until(lambda: "no such article\n(terse KeyError)\n" in anywhere.worker.log.read_text())


def test_each_run_has_its_own_folder_and_variables_and_leaves_none_behind(alone):
    runs = [alone.start("moving", name=name, gate="moved") for name in ("/usr", "/etc")]
    for run in runs:
        alone.sees(run, "moved")
    alone.open("moved")
    results = giveway.gather(runs)
    assert [result[3:5] for result in results] == [["/usr", "/usr"], ["/etc", "/etc"]]
    later = alone.start("moving", name="/").result()
    assert later[-1] in [result[-1] for result in results]  # the same runner
    assert later[:3] == results[0][:3] == [str(alone.folder), None, results[1][2]]


def test_no_two_runners_draw_the_same_random_numbers(alone):
    assert (
        len({number for drawn in together(alone, "drawing", 6, "drawn") for number in drawn}) == 24
    )


def test_a_file_that_the_import_opened_gets_each_line_once(alone):
    together(alone, "reporting", 3, "reported")
    until(lambda: (alone.folder / "report").read_text() == "header\n" + "line\n" * 3)


def test_a_run_is_on_the_main_thread_and_may_use_signals(alone):
    assert alone.start("using_signals").result()


def test_a_modules_async_client_serves_run_after_run(anywhere, url):
    assert giveway.gather(anywhere.start_many("fetching", [{"url": url}] * 6)) == [200] * 6


def test_an_async_flow_may_share_its_own_objects_with_its_steps(anywhere, url):
    assert anywhere.start("with_its_own_objects", url=url).result() == [0, 1, 2, 200, 200]


def test_plain_calls_share_one_loop_for_their_steps(app):
    loops = []

    @app.step
    async def look() -> None:
        loops.append(asyncio.get_running_loop())

    @app.flow
    async def flow() -> None:
        await look()

    flow(), flow()
    assert loops[0] is loops[1] and loops[0].is_running()


def test_a_replay_holds_one_large_result_at_a_time(place):
    place.use(FLOWS).work()
    run = place.start("exporting")
    reaches(run, "needs_you")
    place.worker.terminate()
    place.work()
    run.answer(True)
    first, replay = run.result()
    assert replay < first + 20_000_000  # the results are 60 MB


@pytest.mark.parametrize("release", [None, 1, "yes"])
def test_an_option_of_the_wrong_type_fails_its_run_alone(anywhere, release):
    with pytest.raises(giveway.RunFailed, match="release must be True or False"):
        anywhere.start("careless", release=release).result()
    anywhere.start("careless", release=True).result()


def test_paused_runs_do_not_keep_a_process_each(alone):
    assert alone.start("chain", depth=150).result() < 40


def test_runs_share_in_a_wide_queue_unless_their_flow_says_otherwise(alone):
    assert len(set(together(alone, "in_a_wide_queue", 5, "wide"))) == 1
    assert len(set(together(alone, "alone_in_a_wide_queue", 5, "apart"))) == 5


def test_past_the_most_runners_runs_share_and_do_not_wait(place):
    place.use(FLOWS).work("process", "--max-runners", 2, "--processes", 2)
    assert len(set(together(place, "alone_in_a_wide_queue", 12, "gate"))) == 4
    until(lambda: len(place.runners()) == 5)
    assert sorted(one["kind"] for one in place.runners()) == sorted(
        ["template", *["process", "shared"] * 2]
    )
    assert all(one["memory"] > 500_000 for one in place.runners())
    assert " MB" in place.cli("workers").stdout


def test_isolation_is_checked(app):
    with pytest.raises(giveway.InvalidInput, match="isolation must be one of process, shared"):
        app.flow(isolation="thread")(lambda: None)

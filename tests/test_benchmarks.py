import json
import subprocess
import sys

import pytest

from benchmarks import driving


@pytest.mark.parametrize("workload", ["steps", "fanout", "cpu"])
def test_the_benchmark_driver_verifies_its_results_and_reports_a_figure(workload, db, pytestconfig):
    # The driver makes a database of its own, of the kind that it is told.
    kind = db.partition("?")[0] if "://" in db else "sqlite"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.giveway_driver", workload, "-n", "3", "--db", kind],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["value"] > 0


def benchmark(root, *words):
    tiny = ["--scale", "0.003", "--rounds", "1", "--no-peers", "--json"]
    command = [sys.executable, "-m", "benchmarks", *words, *tiny]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    return json.loads(done.stdout)["results"], done.stderr


def test_async_steps_are_measured_in_flight(pytestconfig):
    [result], errors = benchmark(pytestconfig.rootpath, "async")
    assert (result["name"], result["verdict"]) == ("30 async steps in flight: memory", "met"), (
        errors
    )


def test_another_checkout_takes_part_with_its_own_code(pytestconfig, tmp_path):
    package = tmp_path / "src" / "giveway"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit('the other code')")
    [result], errors = benchmark(pytestconfig.rootpath, "drain", "--beside", tmp_path)
    assert "the other code" in errors
    assert result["medians"]["other checkout"] == "failed"
    assert result["medians"]["giveway"] > 0


def test_the_processor_time_of_a_descendant_still_counts_once_it_has_ended():
    child = "import time\nwhile time.process_time() < 0.2: pass"
    parent = (
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}]); input('.')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", parent], **pipes) as process:
        process.stdout.read(1)
        used = driving.cpu_seconds(process.pid)
        process.communicate(b"\n")
    assert used > 0.18

import json
import subprocess
import sys

import pytest


@pytest.mark.parametrize("workload", ["steps", "fanout"])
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

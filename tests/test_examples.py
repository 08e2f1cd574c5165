import subprocess
import sys
from pathlib import Path

from support.waiting import LIMIT

EXAMPLES = Path(__file__).parents[1] / "examples"


def python(example, *args):
    done = subprocess.run(
        [sys.executable, *args],
        cwd=EXAMPLES / example,
        capture_output=True,
        text=True,
        timeout=LIMIT,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def test_the_shop_sync_passes_its_own_tests():
    assert python("shop_sync", "-m", "pytest", "-q")[-1].startswith("5 passed")


def test_the_shop_sync_books_each_order_through_a_backfill_webhooks_and_an_outage():
    lines = python("shop_sync", "demo.py", "--days", "2")
    assert [int(line.split()[3]) for line in lines if "The ERP has" in line] == [3, 8, 8, 11]
    assert any("order=1234 shop=acme" in line for line in lines)
    assert any("ERP answered 503 Service Unavailable" in line for line in lines)
    assert (lines[-3], lines[-1]) == ("Retried 3 runs.", "Failed runs: 0")

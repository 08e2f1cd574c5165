import subprocess
import sys
from pathlib import Path

from support.waiting import LIMIT

EXAMPLES = Path(__file__).parents[1] / "examples"


def demo(name, typed=""):
    command = [sys.executable, EXAMPLES / name / "demo.py"]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=LIMIT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def test_the_shop_sync_books_each_order_once_through_its_mappings():
    lines = demo("shop_sync")
    assert [line for line in lines if not line.startswith(("$", "Requests"))] == [
        "acme: 2 booked as json",
        "acme: 3 booked as csv",
        "birch: 3 booked as json",
        "cobalt: 4 booked as csv",
        "The ERP has for acme: acme-1 acme-2 acme-3 acme-4 acme-5",
        "The ERP has for birch: birch-1 birch-2 birch-3",
        "The ERP has for cobalt: cobalt-1 cobalt-2 cobalt-3 cobalt-4",
    ]


def test_the_plan_does_an_uncovered_blocker_first_and_tags_after_approval():
    lines = demo("git_plan", "yes\n")
    assert "Tag 1.10? [y/N] " in lines
    assert lines[-7:] == [
        "Release 1.10: done",
        "Add the greeting: done",
        "Tag it: done",
        "Add the settings: done",
        "Add the greeting (HEAD -> main, tag: v1.10)",
        "Add the settings",
        "Begin",
    ]

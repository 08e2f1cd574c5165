"""What the flows of these tests share."""

from pathlib import Path

import giveway

HOME = Path.cwd()


def note(text, run_id=None):
    with (HOME / f"notes-{run_id or giveway.current().run_id}").open("a") as notes:
        notes.write(f"{text}\n")


def hold(gate):
    """Until the test opens the gate, or the step is told to end."""
    while not (HOME / gate).exists():
        if giveway.current().stopping:
            raise InterruptedError
        giveway.sleep(0.005)

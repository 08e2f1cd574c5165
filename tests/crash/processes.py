"""Finds and signals the processes that a test has started."""

from contextlib import suppress

import psutil


def machine_of(process):
    """The process first, and then all that it has started, orphans included."""
    with suppress(psutil.Error, KeyError):
        found = processes_with("TMPDIR", process.environ()["TMPDIR"])
        return sorted(found, key=lambda it: it != process)
    return []


def processes_with(variable, value):
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).environ().get(variable) == value:
                found.append(process)
    return found


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)

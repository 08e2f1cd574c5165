"""Finding and ending all that a command has started.

A tree is the command's session, every process whose environment bears the tree's mark, their
sessions, and all their descendants. So a process is found although it has left the session and
lost its parent, or has cleared its environment.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress

import psutil

from giveway.common.guardian import MARKS

_POLL = 0.005  # seconds
_DYING = 5.0  # a killed process that takes longer is stuck in the kernel, and runs no more code

Members = set[psutil.Process]  # compared by id and start time, so a reused id is not mistaken


def end(
    sessions: Collection[int],
    marks: Collection[str],
    grace: float = 0,
    rest: Callable[[float], object] = time.sleep,
) -> None:
    """TERM, and KILL after `grace` seconds. Returns once none that we may signal is left."""
    spared: Members = set()
    members = _find(sessions, marks, set())
    if grace:
        _signal(members, signal.SIGTERM, spared)
        members = _find(sessions, marks, _await_end(members - spared, grace, rest))
    while members - spared:
        _signal(members, signal.SIGKILL, spared)
        spared |= _await_end(members - spared, _DYING, rest)
        members = _find(sessions, marks, members)  # any that were started in the meantime


def _await_end(members: Members, seconds: float, rest: Callable[[float], object]) -> Members:
    """Answers those that still live."""
    deadline = time.monotonic() + seconds
    while (members := set(filter(_lives, members))) and time.monotonic() < deadline:
        rest(_POLL)
    return members


def _find(sessions: Collection[int], marks: Collection[str], known: Members) -> Members:
    found = [process for process in known if _lives(process)]
    own_session = os.getsid(0)
    session_of: dict[psutil.Process, int] = {}
    in_session: dict[int, list[psutil.Process]] = defaultdict(list)
    children: dict[int, list[psutil.Process]] = defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process, session = psutil.Process(pid), os.getsid(pid)
            if session != own_session and process.status() != psutil.STATUS_ZOMBIE:
                session_of[process] = session
                in_session[session].append(process)
                children[process.ppid()].append(process)
                if session in sessions or (marks and _is_marked(process, marks)):
                    found.append(process)
    for process in found:
        found += children.pop(process.pid, ())
        found += in_session.pop(session_of.get(process, -1), ())
    return set(found)


def _is_marked(process: psutil.Process, marks: Collection[str]) -> bool:
    return any(mark in marks for mark in process.environ().get(MARKS, "").split())


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _signal(members: Members, number: int, spared: Members) -> None:
    # The oldest first, so that no script lives to take its next step when a child of it dies.
    for process in sorted(members - spared, key=lambda p: (p.create_time(), p.pid)):
        try:
            process.send_signal(number)
        except psutil.AccessDenied:
            spared.add(process)
        except psutil.NoSuchProcess:
            pass

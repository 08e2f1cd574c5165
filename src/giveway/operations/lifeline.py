"""The socket between a supervisor and one of its children."""

import json
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

VARIABLE = "GIVEWAY_LIFELINE"

# From the child, each a line of JSON with a text.
DATABASE = "database"  # it has loaded the flows, which keep their runs there
WORKING = "working"  # the scheduler knows of it; the text says what it has found
OUTDATED = "outdated"  # its files have changed; the text differs with every change

# From the supervisor, each a byte.
BEGIN = b"b"
RETIRE = b"r"  # drain, with no deadline


class Lifeline:
    """The child's end. Once it is made, the child and all it starts die with the supervisor."""

    def __init__(self, on_retire: Callable[[], None] = lambda: None) -> None:
        self._sock = socket.socket(fileno=int(os.environ.pop(VARIABLE)))
        self._sock.set_inheritable(False)
        self._may_begin = threading.Event()
        self._orders = {BEGIN: self._may_begin.set, RETIRE: on_retire}
        threading.Thread(target=self._watch, name="giveway-lifeline", daemon=True).start()

    def report_database(self, location: str) -> None:
        """Returns once the child may take runs."""
        self.report(DATABASE, location)
        self._may_begin.wait()

    def report(self, kind: str, text: str) -> None:
        with suppress(OSError):  # `_watch` finds that out too
            self._sock.sendall(json.dumps([kind, text]).encode() + b"\n")

    def _watch(self) -> None:
        with suppress(OSError):
            while order := self._sock.recv(1):
                self._orders[order]()
        os.killpg(0, signal.SIGKILL)

import sys
from contextlib import suppress

import psutil
import pytest
from support.waiting import until

from giveway.operations.views import history

# Each level writes its process id. All ignore SIGTERM; one leaves the session and its parent, and
# one clears its environment.
STUBBORN = """\
trap '' TERM
echo $$ >> pids
sh -c 'echo $$ >> pids; sh -c "echo \\$\\$ >> pids; exec sleep 600"; true' &
env -i /bin/sh -c 'echo $$ >> pids; exec sleep 600' &
"$1" -S -c 'import os, time
if not os.fork():
    os.setsid()
    open("pids", "a").write(f"{os.getpid()}\\n")
    time.sleep(600)' > /dev/null 2>&1
wait
"""


class Tree:
    """A script whose five processes are hard to end."""

    def __init__(self, folder):
        folder.mkdir()
        (folder / "stubborn.sh").write_text(STUBBORN)
        self.folder = folder
        self.command = f"cd '{folder}' && sh stubborn.sh '{sys.executable}'"
        self._processes = []

    def await_growth(self):
        file = self.folder / "pids"
        until(lambda: file.exists() and len(file.read_text().split()) == 5, "the whole tree")
        self._processes = [psutil.Process(int(pid)) for pid in file.read_text().split()]

    def survivors(self):
        alive = []
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive


@pytest.fixture
def tree(tmp_path):
    tree = Tree(tmp_path / "tree")
    yield tree
    for process in tree.survivors():
        process.kill()


@pytest.fixture
def log_of():
    """A run's log, as (source, text)."""

    def read(run):
        with run.app.client.reading() as sql:
            lines = history.logs(sql, run.id, limit=1000)["items"]
        return [(line["source"], line["text"]) for line in lines]

    return read

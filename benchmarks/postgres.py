"""A private PostgreSQL cluster on loopback, from the system's programs. The tests use it too."""

import os
import secrets
import shutil
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.driving import Failed
from benchmarks.processes import output_of

USER = "giveway"
OWNER = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root


class Cluster:
    def __init__(self, folder, settings):
        self.folder = Path(folder)
        self.password = secrets.token_hex(16)
        self.port = free_port()
        self._settings = f"-h 127.0.0.1 -p {self.port} -k '' -c max_connections=500 {settings}"
        self._programs = programs()
        if OWNER:
            shutil.chown(folder, OWNER)
        self.write("password", self.password)
        self._run(
            "initdb", "-U", USER, "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"
        )

    def url(self, database="postgres", port=None):
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def write(self, name, text):
        (self.folder / name).write_text(text)
        if OWNER:
            shutil.chown(self.folder / name, OWNER)

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", self._settings)

    def crash(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def _run(self, program, *args):
        output_of(self._programs / program, *args, "-D", "data", cwd=self.folder, user=OWNER)


@contextmanager
def cluster(settings=""):
    """Its durability is the server's default unless `settings` says otherwise."""
    with tempfile.TemporaryDirectory(prefix="giveway-postgres-") as folder:
        made = Cluster(folder, settings)
        made.start()
        try:
            yield made
        finally:
            made.crash()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    initdb = shutil.which("initdb") or next(iter(debian), None)
    if initdb is None:
        raise Failed("PostgreSQL's initdb was not found. Install the server, or give --db a URL.")
    return Path(initdb).resolve().parent

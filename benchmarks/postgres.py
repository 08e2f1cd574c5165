"""A private PostgreSQL cluster on loopback, with the server's own defaults for durability."""

import os
import secrets
import shutil
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.driving import Failed
from benchmarks.processes import output_of


@contextmanager
def cluster():
    """Its URL."""
    programs, password = _programs(), secrets.token_hex(16)
    owner = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="bench-postgres-") as folder:

        def run(program, *args):
            output_of(programs / program, *args, "-D", "data", cwd=folder, user=owner)

        Path(folder, "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(Path(folder, "password"), owner)
        run("initdb", "-U", "bench", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N")
        port = _free_port()
        settings = f"-h 127.0.0.1 -p {port} -k '' -c max_connections=500"
        run("pg_ctl", "start", "-l", "log", "-o", settings)
        try:
            yield f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    initdb = shutil.which("initdb") or next(iter(debian), None)
    if initdb is None:
        raise Failed("PostgreSQL's initdb was not found. Install the server, or give --db a URL.")
    return Path(initdb).resolve().parent


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]

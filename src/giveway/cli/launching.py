"""The commands that start a supervisor's children. It imports none of what they do."""

import json
import os
import socket
import sys


def worker(flows: str | None, db: str | None, queues: list[str] | None, grace: float) -> list[str]:
    if db:
        # It may hold a password, and every user of the machine can read a command line.
        os.environ["GIVEWAY_DB"] = db
    return _command("giveway.cli.child", flows, queues, grace)


def http(listener: socket.socket, flows: str | None, root_path: str) -> list[str]:
    return _command("giveway.cli.http_child", listener.fileno(), flows, root_path)


def _command(module: str, *arguments: object) -> list[str]:
    # -P: a file of the user's named like one of our imports must not stand in for it.
    return [sys.executable, "-P", "-m", module, json.dumps(arguments)]

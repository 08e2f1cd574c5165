"""The process that answers requests. It loads the flows to check input, and executes none."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import uvicorn

from giveway.api import loading
from giveway.common.errors import GivewayError
from giveway.http import app, keeper
from giveway.http.service import Service
from giveway.http.stream import EventFeed
from giveway.operations.client import Client

_EDIT_POLL = 0.5  # seconds


class _Server(uvicorn.Server):
    def __init__(self, service: Service, root_path: str, line: socket.socket) -> None:
        application = app.build(service, root_path)
        super().__init__(
            uvicorn.Config(
                application,
                log_level="warning",
                access_log=False,  # a sign-in link's code is in its address
                server_header=False,
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=keeper.LAST_REQUESTS,
            )
        )
        self._feed: EventFeed = application.state.feed
        self._line = line

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._line.sendall(keeper.READY)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._feed.close()  # a stream is a request that would never finish
        await super().shutdown(sockets)


def main(listener_fd: int, line_fd: int, flows: str | None, root_path: str) -> None:
    listener, line = socket.socket(fileno=listener_fd), socket.socket(fileno=line_fd)
    for sock in (listener, line):
        sock.set_inheritable(False)
    threading.Thread(target=_attend, args=(line, flows, _stamps(flows)), daemon=True).start()
    _Server(_service(flows, os.environ["GIVEWAY_DB"]), root_path, line).run([listener])


def _service(flows: str | None, db: str) -> Service:
    try:
        loaded = loading.load(flows, db)
    except GivewayError:
        return Service(Client(db), [])  # the worker reports the cause, and runs can still be seen
    code, catalog = loaded.offering()
    loaded.client.declare(catalog)  # the first request may come before the worker has done so
    return Service(loaded.client, code)


def _attend(line: socket.socket, flows: str | None, stamps: object) -> None:
    """Tell the supervisor of edits, and die with it."""
    line.settimeout(_EDIT_POLL)
    with suppress(OSError):
        while True:
            with suppress(TimeoutError):
                line.recv(1)
                break
            if stamps != (stamps := _stamps(flows)):
                line.sendall(keeper.OUTDATED)
    os.killpg(0, signal.SIGKILL)


def _stamps(flows: str | None) -> dict[Path, int]:
    stamps = {}
    with suppress(OSError):
        for file in loading.flow_files(flows)[1]:
            stamps[file] = file.stat().st_mtime_ns
    return stamps


if __name__ == "__main__":
    try:
        main(*json.loads(sys.argv[1]))
    except GivewayError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)  # a thread that the flows left behind must not keep the process alive

"""The application on uvicorn."""

import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI

from giveway.http.keeper import LAST_REQUESTS
from giveway.http.stream import EventFeed


class Server(uvicorn.Server):
    def __init__(self, application: FastAPI, on_ready: Callable[[], None]) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                log_config=None,  # its records go the way of all others
                log_level="warning",
                access_log=False,  # a sign-in link's code is in its address
                server_header=False,
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=LAST_REQUESTS,
            )
        )
        self._feed: EventFeed = application.state.feed
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for requests to finish, which a stream never does by itself."""
        self._feed.close()
        connection: Any
        for connection in list(self.server_state.connections):
            state = (getattr(connection, "scope", None) or {}).get("state", {})
            if state.get("is_stream") and connection.transport.get_write_buffer_size():
                connection.transport.abort()  # its client has stopped reading
        await super().shutdown(sockets)

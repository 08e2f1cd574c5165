"""The ASGI application."""

import time
from importlib import metadata
from typing import Any

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from giveway.http import problems, replies
from giveway.http.access import MAX_BODY, BodyLimit
from giveway.http.guesses import Guesses
from giveway.http.routes import (
    events,
    files,
    flows,
    hooks,
    projects,
    runs,
    schedules,
    server,
    signals,
    state,
    subscribers,
    tasks,
)
from giveway.http.shared_reads import SharedReads
from giveway.http.stream import EventFeed
from giveway.operations.context import Context

_PROBLEM = {"content": {problems.MEDIA_TYPE: {"schema": replies.Problem.model_json_schema()}}}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request was refused, and nothing was stored.", **_PROBLEM},
    "503": {"description": "The database cannot be used.", **_PROBLEM},
}


class _Application(FastAPI):
    """Serves under a prefix, which a proxy may strip or pass on.

    FastAPI's own `root_path` is deprecated, and uvicorn's works only if the proxy strips it.
    """

    prefix = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.prefix:
            scope["root_path"] = self.prefix
        await super().__call__(scope, receive, send)


def build(context: Context, root_path: str = "") -> FastAPI:
    app = _Application(
        title="giveway",
        version=metadata.version("giveway"),
        description=(
            "The `security` of each call names the least role that may make it: viewer, operator "
            f"or admin. A body may have up to {MAX_BODY // 2**20} MiB."
        ),
        servers=[{"url": root_path}] if root_path else None,
        openapi_url=None,  # Our own route asks for a token, and FastAPI's pages need a CDN.
        responses=_ERRORS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.prefix = root_path
    app.state.context = context
    app.state.feed = EventFeed(context.client)
    app.state.guesses, app.state.shared_reads = Guesses(), SharedReads()
    app.state.began, app.state.metrics = time.time(), None
    problems.install(app)
    app.add_middleware(BodyLimit)
    for module in (
        projects,
        flows,
        schedules,
        runs,
        files,
        signals,
        tasks,
        state,
        subscribers,
        events,
        hooks,
        server,
    ):
        app.include_router(module.router)
    app.include_router(server.outside_api)
    return app

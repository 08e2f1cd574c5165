"""Putting the pages beside the API, with the files and the events that every page loads."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from giveway.http.routes.events import event_stream
from giveway.operations import maintenance
from giveway.web import rendering
from giveway.web.pages import (
    board,
    files,
    flow_history,
    flows,
    queues,
    runs,
    schedules,
    search,
    signals,
    signin,
    starting,
    state,
    subscribers,
    tasks,
    workers,
)
from giveway.web.requests import PageRoute, Visiting


async def changes(visit: Visiting) -> Response:
    """Stream events from now on. A page that was cut off fetches itself again."""
    return await event_stream(visit.request, visit.who, None)


async def static(name: str) -> Response:
    if name not in rendering.ASSETS:
        raise HTTPException(404)
    headers = rendering.HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    return Response(rendering.asset(name), headers=headers, media_type=rendering.ASSETS[name])


def attach(app: FastAPI) -> None:
    # Cookies know no ports, so two servers on one host would sign each other's users out.
    app.state.cookie = f"giveway_{maintenance.database_id(app.state.context.client)}"
    add = app.router.add_api_route
    add("/static/{name}", static, include_in_schema=False)
    add("/changes", changes, include_in_schema=False, route_class_override=PageRoute)
    for module in (signin, queues, flows, starting, search, runs, board, tasks, workers):
        app.include_router(module.router, include_in_schema=False)
    for module in (files, flow_history, schedules, signals, state, subscribers):
        app.include_router(module.router, include_in_schema=False)
    as_problem = app.exception_handlers[HTTPException]

    @app.exception_handler(404)
    async def nothing_there(request: Request, error: HTTPException) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            message = "There is no page at this address."
            return rendering.render(request, "error.html", 404, message=message)
        answer: Response = await as_problem(request, error)  # type: ignore[misc]
        return answer

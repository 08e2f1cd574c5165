"""What a request passes before a handler sees it: who sent it, its size, and its JSON."""

import codecs
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, get_args, get_origin

import pydantic_core
from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from giveway.common import checks
from giveway.common.errors import InvalidInput, unknown
from giveway.http.guesses import Guesses
from giveway.http.roles import least_role
from giveway.http.shared_reads import SharedReads
from giveway.operations import users
from giveway.operations.context import Context
from giveway.operations.users import Identity, Unauthenticated

MAX_BODY = 16 * 2**20  # bytes
MAX_UPLOAD = 16 * 2**30  # bytes

_BEARER = HTTPBearer(scheme_name="token", auto_error=False)


async def anonymous_context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


def context_for(request: Request, user: Identity) -> Context:
    context: Context = request.app.state.context
    return replace(context, by=user.actor, user=user)


async def identify(request: Request) -> Identity:
    credentials = await _BEARER(request)
    if credentials is None:
        raise Unauthenticated("This call needs the header `Authorization: Bearer TOKEN`.")
    secret = credentials.credentials
    return await shared_reads(request).join(
        (_address(request), secret), None, lambda _: holder(request, secret, users.Kind.API)
    )


def shared_reads(request: Request) -> SharedReads:
    reads: SharedReads = request.app.state.shared_reads
    return reads


def holder(request: Request, secret: str, kind: users.Kind) -> Identity:
    """Return whose token or link it is. A wrong one counts against the sender's address."""
    context: Context = request.app.state.context
    guesses: Guesses = request.app.state.guesses
    # `context.read` would first wait for the scheduler to take in other requests' starts.
    with guesses.counting(_address(request), secret), context.client.db.reading() as sql:
        return users.identify(sql, secret, kind)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def refuse_nul(request: Request) -> None:
    """Refuse a query with a NUL, which PostgreSQL cannot compare."""
    for name, value in request.query_params.multi_items():
        if "\0" in value:
            raise InvalidInput(f"{name} must have no NUL.")


def _refuse_ignored(request: Request, repeatable: dict[str, bool]) -> None:
    """Refuse an unknown or repeated query parameter, which FastAPI would silently ignore."""
    for name in request.query_params:
        if name not in repeatable:
            raise InvalidInput(str(unknown("query parameter", name[:80], repeatable)))
        if not repeatable[name] and len(request.query_params.getlist(name)) > 1:
            raise InvalidInput(f"{name} can be given only once.")


def _is_list(hint: Any) -> bool:
    return get_origin(hint) is list or any(map(_is_list, get_args(hint)))


async def _user(request: Request) -> Identity:
    identity: Identity = request.state.identity
    return identity


async def _context(request: Request) -> Context:
    return context_for(request, request.state.identity)


Anonymous = Annotated[Context, Depends(anonymous_context)]
User = Annotated[Identity, Depends(_user)]
UserContext = Annotated[Context, Depends(_context)]


class _JsonRequest(Request):
    async def json(self) -> Any:
        # Unlike `json.loads`, this refuses lone surrogates, NaN and very deep nesting.
        body = (await self.body()).removeprefix(codecs.BOM_UTF8)
        try:
            return pydantic_core.from_json(checks.limit_json_values(body), allow_inf_nan=False)
        except InvalidInput as error:
            raise HTTPException(413, str(error)) from None
        except ValueError as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


class _GuardedRoute(APIRoute):
    """Checks the token itself, since FastAPI reads a body before it resolves dependencies."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
        role = least_role(self.name, self.methods or ())
        fields = self.dependant.query_params
        repeatable = {field.alias: _is_list(field.field_info.annotation) for field in fields}

        async def guarded(request: Request) -> Response:
            request.state.identity = who = await identify(request)
            who.require(role, "This call")
            _refuse_ignored(request, repeatable)
            refuse_nul(request)
            # `curl -d` calls every body a form. No other site can make a browser send the token,
            # so the declared type guards nothing.
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            return await handle(_JsonRequest(request.scope, request.receive))

        return guarded


class _Router(APIRouter):
    def add_api_route(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        """Declare the route's role as a scope, so that the OpenAPI document states it."""
        role = least_role(endpoint.__name__, options["methods"])
        options["dependencies"] = [Security(_BEARER, scopes=[role.value])]
        super().add_api_route(path, endpoint, **options)


def api_router(tag: str) -> APIRouter:
    """Return a router whose routes all need a token."""
    return _Router(prefix="/api", tags=[tag], route_class=_GuardedRoute)


class BodyLimit:
    """Stops reading a body at the limit, or before its first byte if its length is declared."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def limited() -> Message:
            nonlocal received
            limit = scope.get("body_limit", MAX_BODY)  # A route that streams its body may set it.
            if int(Headers(scope=scope).get("content-length", 0)) <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(413, f"The body is over the limit of {limit // 2**20:,} MiB.")

        await self._app(scope, limited if scope["type"] == "http" else receive, send)

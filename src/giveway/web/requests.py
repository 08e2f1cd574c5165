"""What a browser's request passes before a page sees it: its session, and its form's checks."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from giveway.common.errors import GivewayError, InvalidInput, NotFound, StorageError
from giveway.common.status import Role
from giveway.http import problems
from giveway.http.access import context_for, refuse_nul
from giveway.http.replies import Json
from giveway.http.roles import least_role
from giveway.operations import submissions, users
from giveway.operations.users import Forbidden, Unauthenticated
from giveway.web import refusals, rendering, wording
from giveway.web.refusals import Conflict, Unconfirmed
from giveway.web.visits import Form as Form
from giveway.web.visits import Outcome, is_scripted, set_cookie
from giveway.web.visits import Visit as Visit

SIGN_IN = "/signin"  # Every other page needs a session.
MAX_FIELDS = 5_000
MAX_GUEST_FORM = 16 * 2**10  # bytes

_Handler = Callable[[Request], Awaitable[Response]]


class _NoSession(Unauthenticated):
    """The browser has no session, so nothing has gone wrong."""


def signin_page(request: Request, status: int, message: str | None = None) -> Response:
    """Render the sign-in form. With no session to tie it to, it gets a cookie of its own."""
    known = request.cookies.get(_guest_cookie(request))
    secret = known or secrets.token_urlsafe(32)
    response = rendering.render(request, "signin.html", status, csrf=_csrf(secret), message=message)
    if not known:
        set_cookie(request, response, _guest_cookie(request), secret)
    return response


async def guest_form(request: Request) -> Form:
    """Read the sign-in form. It must be small, since anybody can send one."""
    if len(await request.body()) > MAX_GUEST_FORM:
        raise InvalidInput(f"The sign-in form may have up to {MAX_GUEST_FORM // 2**10} KiB.")
    return await _checked_form(request, request.cookies.get(_guest_cookie(request), ""))


def _guest_cookie(request: Request) -> str:
    return f"{request.app.state.cookie}_guest"


def _csrf(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", hashlib.sha256).hexdigest()


async def _checked_form(request: Request, secret: str) -> Form:
    try:
        text = (await request.body()).decode()
        pairs = parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS)
    except ValueError:
        raise InvalidInput(f"A form must be UTF-8, with at most {MAX_FIELDS} fields.") from None
    form = {name: value.replace("\r\n", "\n") for name, value in pairs}
    is_ours = hmac.compare_digest(form.pop("csrf", "").encode(), _csrf(secret).encode())
    # A page on another port of this host can set our cookies, and so could choose the secret.
    from_here = request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")
    if not (secret and is_ours and from_here):
        raise Forbidden("The form is out of date, or is from another site. Reload the page.")
    return form


class PageRoute(APIRoute):
    """A route that checks the session, the role and the form, and shows an error as a page.

    A form of `controls.post` is carried out once, and only after its question has been answered.
    """

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: _Handler = super().get_route_handler()
        role = least_role(self.name, self.methods or ())

        async def guarded(request: Request) -> Response:
            try:
                if self.path == SIGN_IN:
                    return await handle(request)
                visit = await _authenticate(request, role)
                if question := visit.form.pop("confirm", None):
                    raise Unconfirmed(question, "Go ahead", "")
                return await (_once(visit, handle) if "once" in visit.form else handle(request))
            except RequestValidationError:
                return _refusal(request, NotFound("There is no page at this address."))
            except GivewayError as error:
                return await run_in_threadpool(_refusal, request, error)

        return guarded


async def _authenticate(request: Request, role: Role) -> Visit:
    client = request.app.state.context.client
    secret = request.cookies.get(request.app.state.cookie)
    if not secret:
        raise _NoSession("You are not signed in. Sign in from another tab to keep this form.")
    who = await run_in_threadpool(client.read, users.identify, secret, users.Kind.SESSION)
    visit = request.state.visit = Visit(request, context_for(request, who), who, _csrf(secret))
    if request.method == "POST":
        visit.form = await _checked_form(request, secret)
    who.require(role, "This")
    refuse_nul(request)
    return visit


async def _once(visit: Visit, handle: _Handler) -> Response:
    """Carry out a form, or repeat the reply that the same form has already had."""
    client, fields = visit.context.client, sorted((visit.form | {"confirmed": ""}).items())
    url = visit.request.url
    key = submissions.key_of(json.dumps([visit.who.user.id, url.path, url.query, fields]).encode())
    if (earlier := await run_in_threadpool(submissions.claim, client, key)) is not None:
        outcome = Outcome(*json.loads(earlier))
        said = f"This form had been sent before, so it did nothing now. Earlier: {outcome.message}"
        return visit.done(said, outcome.path, go=outcome.go)
    kept: bytes | None = submissions.INTERRUPTED
    try:
        response = await handle(visit.request)
        kept = None if visit.outcome is None else json.dumps(visit.outcome).encode()
        return response
    except StorageError as error:
        advice = "The form may have been carried out, or part of it. Check before you try again."
        raise StorageError(f"{str(error).rstrip('.')}. {advice}") from error
    except (GivewayError, RequestValidationError):
        kept = None  # A refusal comes before any change.
        raise
    finally:
        with suppress(StorageError):  # The person must still hear what has happened.
            await run_in_threadpool(submissions.finish, client, key, kept)


def _refusal(request: Request, error: GivewayError) -> Response:
    status, is_worded = problems.status_of(error), isinstance(error, Conflict | Unconfirmed)
    message = str(error) if is_worded else wording.readable(str(error))
    visit: Visit | None = getattr(request.state, "visit", None)
    form, amended = visit.form if visit else {}, refusals.amendments(error)
    verb = error.verb if isinstance(error, Unconfirmed) else None
    if is_scripted(request):
        detail = message if is_worded else wording.unmarked(message)
        field = refusals.field_at_fault(error, form)
        body = {"detail": detail, "field": field, "amended": amended, "verb": verb}
        return Json(body, status, media_type=problems.MEDIA_TYPE)
    if isinstance(error, Unauthenticated):
        return signin_page(request, status, None if isinstance(error, _NoSession) else message)
    if visit is None or status >= 500:
        return rendering.render(request, "error.html", status, message=message)
    if request.method != "POST":
        return visit.page("error.html", status, message=message)
    sent = {"form": form | amended, "verb": verb}
    return visit.page("resend.html", status, message=message, **sent)


async def _visit_of(request: Request) -> Visit:
    visit: Visit = request.state.visit
    return visit


Visiting = Annotated[Visit, Depends(_visit_of)]

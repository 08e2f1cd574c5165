"""Getting a session by a one-time link or a token, and ending it."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from giveway.http.access import Anonymous, holder
from giveway.operations import users
from giveway.web import requests, visits
from giveway.web.requests import SIGN_IN, Form, PageRoute, Visiting

router = APIRouter(route_class=PageRoute)


@router.get(SIGN_IN)
def follow_link(request: Request, context: Anonymous, code: str = "") -> Response:
    if not code:
        return requests.signin_page(request, 200)
    holder(request, code, users.Kind.LINK)  # A wrong secret must not take the write lock.
    return _with_session(request, users.redeem_link(context.client, code))


@router.post(SIGN_IN)
def show_token(
    request: Request, context: Anonymous, form: Annotated[Form, Depends(requests.guest_form)]
) -> Response:
    token = form.get("token", "").strip()
    holder(request, token, users.Kind.API)
    return _with_session(request, users.redeem_token(context.client, token))


@router.post("/signout")
def sign_out(visit: Visiting) -> Response:
    users.sign_out(visit.context.client, visit.who)
    response = visit.done("", SIGN_IN, go=True)
    visits.set_cookie(visit.request, response, visit.request.app.state.cookie, None)
    return response


def _with_session(request: Request, secret: str) -> Response:
    response = visits.done(request, "Signed in.", "/", go=True)
    visits.set_cookie(request, response, request.app.state.cookie, secret)
    return response

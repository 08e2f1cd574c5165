"""Getting a session by a one-time link or a token, and ending it."""

from typing import Annotated

from fastapi import Depends, Request, Response

from giveway.http.access import Serving, holder
from giveway.operations import users
from giveway.web import visits
from giveway.web.visits import Form, Visiting, page_router

router = page_router(needs_session=False)
_signed_in = page_router()


@router.get("/signin")
def follow_link(request: Request, service: Serving, code: str = "") -> Response:
    if not code:
        return visits.signin_page(request, 200)
    holder(request, code, users.Kind.LINK)  # a wrong secret never takes the write lock
    with service.client.db.writing() as sql:
        secret = users.redeem_link(sql, code)
    return _with_session(request, secret)


@router.post("/signin")
def show_token(
    request: Request, service: Serving, form: Annotated[Form, Depends(visits.guest_form)]
) -> Response:
    token = form.get("token", "").strip()
    holder(request, token, users.Kind.API)
    with service.client.db.writing() as sql:
        secret = users.redeem_token(sql, token)
    return _with_session(request, secret)


@_signed_in.post("/signout")
def sign_out(visit: Visiting) -> Response:
    with visit.service.client.db.writing() as sql:
        users.sign_out(sql, visit.who)
    response = visit.done("Signed out.", "/signin", go=True)
    visits.set_cookie(visit.request, response, visits.session_cookie(visit.request), None)
    return response


def _with_session(request: Request, secret: str) -> Response:
    response = visits.done(request, "Signed in.", "/", go=True)
    visits.set_cookie(request, response, visits.session_cookie(request), secret)
    return response


router.include_router(_signed_in)

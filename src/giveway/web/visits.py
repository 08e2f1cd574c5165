"""What a page's function is given: who asks, what their form holds, and the ways to reply."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from giveway.http.replies import Json
from giveway.operations import users
from giveway.operations.context import Context
from giveway.operations.users import Identity
from giveway.operations.views import projects, runs
from giveway.operations.views.shapes import MAX_PAGE
from giveway.web import rendering, wording
from giveway.web.refusals import Conflict, Unconfirmed

Form = dict[str, str]

_NOTICE_LIFE = 30  # seconds
_NOTICE_LENGTH = 300  # characters, so that any text fits into a cookie


class Outcome(NamedTuple):
    message: str
    path: str
    go: bool


@dataclass
class Visit:
    request: Request
    context: Context
    who: Identity
    csrf: str
    form: Form = field(default_factory=dict)
    outcome: Outcome | None = None

    def asked(self, name: str) -> str | None:
        """Return a query parameter. An empty one counts as absent, since forms send those."""
        return self.request.query_params.get(name) or None

    def project(self) -> str | None:
        """Return the project that the query names, which must exist."""
        name = self.asked("project")
        return name and self.context.read(projects.find, name).name

    def page(self, template: str, code: int = 200, /, **values: Any) -> Response:
        with self.context.client.reading() as sql:
            needing = runs.count_needing_a_person(sql, MAX_PAGE)
            names = [project["name"] for project in projects.every(sql)["items"]]
        # A live update takes no notice, which may be meant for another tab. Its forms need no
        # mark either, since the script makes its own.
        is_update = "giveway-update" in self.request.headers
        notice = None if is_update else self.request.cookies.get(self._notice_cookie)
        frame = {"who": self.who, "csrf": self.csrf, "needing": needing, "projects": names}
        frame |= {"once": "" if is_update else secrets.token_hex(), "notice": unquote(notice or "")}
        response = rendering.render(self.request, template, code, **frame, **values)
        if notice:
            set_cookie(self.request, response, self._notice_cookie, None)
        return response

    def done(self, message: str, path: str, *, go: bool = False) -> Response:
        """Say what happened. A plain form goes to `path`; the script only offers it, unless `go`.

        A second copy of the form gets the same reply, and is not carried out.
        """
        self.outcome = Outcome(message, path, go)
        response = done(self.request, message, path, go=go)
        if message and (go or not is_scripted(self.request)):
            notice = quote(wording.clip(message, _NOTICE_LENGTH), safe="")
            set_cookie(self.request, response, self._notice_cookie, notice, _NOTICE_LIFE)
        return response

    def confirm(self, question: str, verb: str) -> None:
        """Return only if the person has agreed to this very question, and else ask it.

        Call it before acting, where what would be destroyed or repeated depends on the present.
        """
        proof = hashlib.sha256(question.encode()).hexdigest()[:16]
        if self.form.get("confirmed") != proof:
            raise Unconfirmed(question, verb, proof)

    def changes(self, present: Mapping[str, str]) -> Form:
        """Return those fields of `present` that the person has changed, as `controls.was` tells.

        Refuse the form if somebody else has meanwhile changed one of them too.
        """
        form = self.form
        changed = {name: form[name] for name in present if name in form}
        changed = {name: text for name, text in changed.items() if text != form.get(f"was.{name}")}
        texts = {name: present[name].replace("\r\n", "\n").replace("\r", "\n") for name in changed}
        theirs = {
            name: text
            for name, text in texts.items()
            if text not in (form.get(f"was.{name}", text), changed[name])
        }
        if theirs:
            now = "; ".join(f"{name} is now “{wording.clip(theirs[name], 500)}”" for name in theirs)
            advice = "Nothing was saved. Save again to replace that with yours."
            raise Conflict(theirs, f"This was changed while you edited it: {now}. {advice}")
        return changed

    @property
    def _notice_cookie(self) -> str:
        return f"{self.request.app.state.cookie}_notice"


def done(request: Request, message: str, path: str, *, go: bool = False) -> Response:
    address = rendering.root(request) + path
    if is_scripted(request):
        return Json({"said": message, "address": address, "go": go})
    return RedirectResponse(address, 303, rendering.HEADERS)


def is_scripted(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def set_cookie(
    request: Request, response: Response, name: str, value: str | None, life: int | None = None
) -> None:
    response.set_cookie(
        name,
        value or "",
        max_age=(life or users.SESSION_LIFE) if value else 0,
        path=rendering.root(request) or "/",
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )

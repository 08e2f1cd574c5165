"""Rendering templates as responses, with all values escaped and no foreign content allowed."""

import hashlib
from functools import cache
from http import HTTPStatus
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from giveway.common.status import Role
from giveway.web import forms, previews, wording

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
SCRIPTS = ("updates.js", "forms.js", "site.js", "board.js")
STYLES = (
    "site.css",
    "timeline.css",
    "history.css",
    "graph.css",
    "files.css",
    "lists.css",
    "board.css",
)
ASSETS = dict.fromkeys(STYLES, "text/css") | {"icon.svg": "image/svg+xml"}
ASSETS |= dict.fromkeys(SCRIPTS, "text/javascript")


def root(request: Request) -> str:
    return str(request.scope.get("root_path", ""))


def render(request: Request, template: str, code: int = 200, /, **values: object) -> HTMLResponse:
    def query_with(**changes: object) -> str:
        given = request.query_params
        return query(**{**{name: given.getlist(name) for name in given}, **changes})

    section = template.removesuffix(".html")
    frame: dict[str, object] = {"who": None, "root": root(request), "section": section}
    frame["follows_click"] = request.headers.get("sec-fetch-site") != "none"
    values |= {"asked": request.query_params.get, "query_with": query_with}
    text = _templates.get_template(template).render(frame | values, problem=HTTPStatus(code))
    return HTMLResponse(text.encode(errors="backslashreplace"), code, HEADERS)


def query(**parts: object) -> str:
    """Return a query without the empty parts. A list gives its name once for each item."""
    listed = {name: part if isinstance(part, list) else [part] for name, part in parts.items()}
    pairs = [(name, it) for name, items in listed.items() for it in items if it not in (None, "")]
    return "?" + urlencode(pairs)


@cache
def asset(name: str) -> bytes:
    return resources.files("giveway.web").joinpath("static", name).read_bytes()


@cache
def asset_path(name: str) -> str:
    """Return a URL that changes with the file's content, so that browsers may cache it for ever."""
    return f"/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:12]}"


class _Templates(jinja2.Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up a dict's keys first, which is faster and makes `page.items` the page's list."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


_templates = _Templates(
    loader=jinja2.PackageLoader("giveway.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= wording.FILTERS | previews.FILTERS
_templates.globals |= {
    "Role": Role,
    "SCRIPTS": SCRIPTS,
    "STYLES": STYLES,
    "query": query,
    "asset_path": asset_path,
    "answer_fields": forms.answer_fields,
    "answer_form": forms.answer_form,
}

"""A run's files: listing, reading and downloading them."""

from fastapi import APIRouter, Response

from giveway import operations
from giveway.common.errors import GivewayError, NotFound
from giveway.http.downloads import BYTES, download
from giveway.operations.views import files, runs
from giveway.operations.views.paging import cursor_number
from giveway.operations.views.shapes import PAGE, TemplateData, View
from giveway.web import previews
from giveway.web.requests import PageRoute, Visit, Visiting

router = APIRouter(route_class=PageRoute)

_SEARCHED, _BESIDE_A_QUESTION = 200, 8  # attachments


@router.get("/runs/{run_id}/files")
def list_files(visit: Visiting, run_id: int) -> Response:
    with visit.context.client.reading() as sql:
        run = runs.summary(sql, run_id, 300)
        found = files.listed(sql, run_id, visit.asked("cursor"), PAGE)
    return visit.page("files.html", run=run, files=found)


@router.get("/runs/{run_id}/files/{sha256}")
def show_file(visit: Visiting, run_id: int, sha256: str) -> Response:
    run, view = visit.context.read(runs.summary, run_id, 300), _find(visit, run_id, sha256)
    start, part = cursor_number(visit.asked("cursor")), None
    if start > view["size"]:
        raise NotFound(f"{view['name']!r} has only {view['size']:,} bytes.")
    if previews.kind_of(view["name"]) in ("diff", "text"):
        part = previews.part(operations.files.opened(visit.context, view), start)
    return visit.page("file.html", run=run, file=view, start=start, part=part)


@router.get("/runs/{run_id}/files/{sha256}/content")
def download_file(visit: Visiting, run_id: int, sha256: str) -> Response:
    file = operations.files.opened(visit.context, _find(visit, run_id, sha256))
    return download(file, previews.IMAGE_TYPES.get(previews.suffix(file.name), BYTES))


def add_to_questions(visit: Visit, run: TemplateData, why: View | None) -> None:
    """Prepare the questions on a run's page: its own, and that of the run that it waits on."""
    for asking in (run, why["run"]) if why and why["run"] else (run,):
        add_to_question(visit, asking, with_diffs=True)


def add_to_question(visit: Visit, run: TemplateData, *, with_diffs: bool) -> None:
    """Give a run that asks its attachments, diffs first. Diffs that fit a page get their text."""
    if run["question"] is None:
        return
    found = visit.context.read(files.attached, run["id"], _SEARCHED)
    found.sort(key=lambda view: previews.kind_of(view["name"]) != "diff")
    shown: list[TemplateData] = [dict(view) for view in found[:_BESIDE_A_QUESTION]]
    room = previews.PART
    for view in shown:
        if with_diffs and previews.kind_of(view["name"]) == "diff" and view["size"] <= room:
            room -= view["size"]
            try:
                view["html"] = previews.part(operations.files.opened(visit.context, view)).html
            except GivewayError as error:  # The rest of the page is still of use.
                view["problem"] = str(error)
    run["attached"] = {"items": shown, "more": len(found) > len(shown)}


def _find(visit: Visit, run_id: int, sha256: str) -> View:
    visit.context.read(runs.row_of, run_id)
    return visit.context.read(files.with_content, run_id, sha256, visit.asked("name") or "")

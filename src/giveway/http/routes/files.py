"""Files: uploading one for a parameter, and listing and downloading a run's."""

import asyncio
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from giveway import operations
from giveway.http.access import MAX_UPLOAD, UserContext, api_router
from giveway.http.bodies import Cursor, Limit
from giveway.http.downloads import BYTES, download
from giveway.http.replies import Json, Page
from giveway.operations import views
from giveway.operations.views.files import RunFile, StoredFile
from giveway.operations.views.shapes import PAGE

router = api_router("Files")

_CONTENT: dict[str, Any] = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}


@router.post(
    "/files", response_model=StoredFile, status_code=201, openapi_extra={"requestBody": _CONTENT}
)
async def upload_file(
    context: UserContext, request: Request, name: Annotated[str, Query(examples=["orders.csv"])]
) -> Json:
    """Stores the body. Within an hour, give the reply as a parameter that is a file or a table."""
    request.scope["body_limit"] = MAX_UPLOAD
    loop, body = asyncio.get_running_loop(), request.stream()

    async def next_chunk() -> bytes | None:
        return await anext(body, None)

    def chunks() -> Iterator[bytes]:
        while (chunk := asyncio.run_coroutine_threadsafe(next_chunk(), loop).result()) is not None:
            yield chunk

    # These are not the threads that serve other calls, so slow senders hold up only uploads.
    return Json(await asyncio.to_thread(operations.files.upload, context, chunks(), name), 201)


@router.get("/runs/{run_id}/files", response_model=Page[RunFile])
def list_files(
    context: UserContext, run_id: int, cursor: Cursor = None, limit: Limit = PAGE
) -> Json:
    """Its attachments, and the files in its result, its parameters and its steps' results."""
    return Json(context.read(views.files.listed, run_id, cursor, limit))


@router.get(
    "/runs/{run_id}/files/{name:path}", response_class=StreamingResponse, responses={200: _CONTENT}
)
def download_file(context: UserContext, run_id: int, name: str) -> StreamingResponse:
    [file] = operations.files.of_run(context, run_id, [name])
    return download(file)

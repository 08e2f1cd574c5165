"""Sending a stored file."""

from urllib.parse import quote

from fastapi.responses import StreamingResponse

from giveway.common.files.file import File

BYTES = "application/octet-stream"


def download(file: File, media_type: str = BYTES) -> StreamingResponse:
    saved_as = quote(file.name.rpartition("/")[2], safe="")
    # A browser must save the content, and never show it as a page of this origin.
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{saved_as}",
        "Content-Length": str(file.size),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
    }
    return StreamingResponse(file.chunks(), headers=headers, media_type=media_type)

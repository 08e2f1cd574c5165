"""Showing stored files, by their names: as a raster image, as escaped text, or not at all."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from markupsafe import Markup, escape

from giveway.common.files.file import File
from giveway.web import diffs, wording

PART = 500_000  # A page shows this many bytes of a text.

# SVG is not among them, since it can hold script.
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_DIFFS = {".diff", ".patch"}
_TEXTS = {
    *("", ".txt", ".log", ".out", ".err", ".md", ".rst", ".csv", ".tsv", ".json", ".jsonl"),
    *(".yaml", ".yml", ".toml", ".ini", ".xml", ".html", ".htm", ".svg", ".css", ".js", ".ts"),
    *(".py", ".sh", ".sql"),
}


class Part(NamedTuple):
    html: Markup
    end: int  # The next part begins at this byte.


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def kind_of(name: str) -> Literal["image", "diff", "text", "other"]:
    if (its := suffix(name)) in IMAGE_TYPES:
        return "image"
    return "diff" if its in _DIFFS else "text" if its in _TEXTS else "other"


# A content never changes, and a live page would read it from the store at every update.
@lru_cache(maxsize=16)
def part(file: File, start: int = 0) -> Part:
    """Return the text from a byte on, up to the end of a line."""
    with file.open() as stream:
        stream.seek(start)
        data = stream.read(PART)
    if start + len(data) < file.size:
        data = data[: data.rfind(b"\n") + 1 or None]
    text = data.decode(errors="replace")
    # A diff is shown exactly, since someone may approve it.
    is_diff = kind_of(file.name) == "diff"
    return Part(
        diffs.coloured(text, True) if is_diff else escape(wording.plain(text)), start + len(data)
    )


def size(count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}".replace(".0 ", " ")
    return f"{count} B"


FILTERS: dict[str, Callable[..., object]] = {
    "coloured": diffs.coloured,
    "file_kind": kind_of,
    "file_size": size,
}

"""The text of the flows' own files as a worker has loaded them. They may have been edited since."""

from pathlib import Path

loaded: dict[str, bytes] = {}  # by path; empty except in a template and its runners


def read(path: str | Path, limit: int = -1) -> bytes:
    if (data := loaded.get(str(path))) is not None:
        return data
    with Path(path).open("rb") as stream:
        return stream.read(limit)

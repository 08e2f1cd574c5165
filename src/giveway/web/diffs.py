"""Colouring unified diffs."""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from markupsafe import Markup, escape

_HUNK = re.compile(r"^@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@", re.MULTILINE)
_FILE_HEADERS = (
    *("diff ", "index ", "--- ", "+++ ", "new file mode ", "deleted file mode "),
    *("old mode ", "new mode ", "similarity index ", "rename from ", "rename to "),
)
_CHANGES = {"+": "added", "-": "removed"}


def coloured(text: str, is_diff: bool = False) -> Markup:
    """Escape text. If it is a diff, or has a diff's hunk in it, mark its lines by their kind."""
    if not (is_diff or _HUNK.search(text)):
        return escape(text)
    parts = []
    for kind, lines in groupby(_kinds(text, is_diff), itemgetter(0)):
        block = escape("".join(line for _, line in lines))
        parts.append(f'<span class="diff-{kind}">{block}</span>')
    return Markup("".join(parts))


def _kinds(text: str, has_begun: bool) -> Iterator[tuple[str, str]]:
    old = new = 0  # The hunk has this many lines left, and `--- a` in it is a removed `-- a`.
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        if hunk := _HUNK.match(line):
            old, new, has_begun = int(hunk[1] or 1), int(hunk[2] or 1), True
            yield "hunk", line
        elif line.startswith("diff ") or (old <= 0 and new <= 0 and line.startswith(_FILE_HEADERS)):
            old = new = 0
            yield "file", line
        else:
            old, new = old - (line[0] not in "+\\"), new - (line[0] not in "-\\")
            yield _CHANGES.get(line[0], "same") if has_begun else "same", line

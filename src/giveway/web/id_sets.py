"""The ids that a person was shown or has agreed to, in a form's field."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import groupby

from giveway.common import checks
from giveway.web import forms


class IdSet:
    """A set of ids, read from text such as `1-40 57-57`."""

    def __init__(self, text: str) -> None:
        spans = (span.split("-", 1) for span in text.split())
        self._spans = sorted([forms.integer("An id", end) or 0 for end in span] for span in spans)

    def __contains__(self, number: object) -> bool:
        place = bisect_right(self._spans, [number, checks.MAX_ID])
        return place > 0 and isinstance(number, int) and number <= self._spans[place - 1][-1]

    def note_on_rest(self, tried: int) -> str:
        """Return a sentence on those of the agreed ids that no longer fitted, if there are any."""
        rest = sum(span[-1] - span[0] + 1 for span in self._spans) - tried
        return f" Left out {rest:,} that had changed since the question." if rest > 0 else ""

    @staticmethod
    def text(ids: Iterable[int]) -> str:
        groups = groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0])
        spans = ([number for _, number in group] for _, group in groups)
        return " ".join(f"{span[0]}-{span[-1]}" for span in spans)

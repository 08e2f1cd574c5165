"""The layout of a flow's history as columns, one for each period, in percent."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from giveway.operations.views.flow_history import Period, Spread

OUTCOMES = ("failed", "stopped", "done")  # They are stacked in this order, from the bottom.

_FILLED = 0.8  # A column takes this share of its period's width.
_MIN_HEIGHT = 4.0  # One failure among a thousand runs must still show.


class Block(NamedTuple):
    look: str
    y: float
    height: float


class Column(NamedTuple):
    period: Period
    x: float
    width: float
    blocks: list[Block]


class Chart(NamedTuple):
    top: float  # This is the count, or the seconds, at the chart's upper edge.
    columns: list[Column]


def outcomes(periods: list[Period]) -> Chart:
    top = max(period.summary.outcomes.total() for period in periods)
    return _chart(periods, top, [list(_stack(period, top)) for period in periods])


def times(periods: list[Period], name: Literal["took", "queued"]) -> Chart:
    """Draw each period's median in front of its longest time."""
    spreads: list[Spread | None] = [getattr(period.summary, name) for period in periods]
    top = max((spread.longest for spread in spreads if spread), default=0.0)

    def block(look: str, length: float) -> Block:
        height = round(max(100 * length / (top or 1), _MIN_HEIGHT / 2), 2)
        return Block(look, round(100 - height, 2), height)

    pairs = [
        [block("longest", it.longest), block("median", it.median)] if it else [] for it in spreads
    ]
    return _chart(periods, top, pairs)


def _stack(period: Period, top: int) -> Iterator[Block]:
    counts, bottom = period.summary.outcomes, 100.0
    heights = {it: max(100 * counts[it] / top, _MIN_HEIGHT) for it in OUTCOMES if counts[it]}
    scale = 100 / max(sum(heights.values()), 100)
    for status, height in heights.items():
        bottom -= height * scale
        yield Block(status, round(bottom, 2), round(height * scale, 2))


def _chart(periods: list[Period], top: float, blocks: list[list[Block]]) -> Chart:
    step = 100 / len(periods)
    columns = [
        Column(period, round((n + (1 - _FILLED) / 2) * step, 2), round(_FILLED * step, 2), its)
        for n, (period, its) in enumerate(zip(periods, blocks, strict=True))
        if its
    ]
    return Chart(top, columns)

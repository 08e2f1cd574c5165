"""The samples of all rounds, and what they come to against the targets."""

import statistics
from dataclasses import dataclass

OURS = "giveway"
OURS_IN_PROCESS = "app.worker()"
STUCK = "deadlock"
FAILED = "failed"


@dataclass(frozen=True)
class Row:
    """One line of the table. It has at most one kind of target."""

    name: str
    unit: str = ""
    ratio: float | None = None  # at least this many times as good as the best of the others
    under: float | None = None
    must_finish: bool = False

    def target(self):
        if self.ratio is not None:
            return f"{self.ratio:g}x"
        if self.under is not None:
            return f"under {self.under:g}"
        return "finishes" if self.must_finish else None


class Tally:
    def __init__(self):
        self.samples = {}

    def add(self, row, value, contender=OURS):
        """`value` is a number, STUCK or FAILED."""
        self.samples.setdefault(row, {}).setdefault(contender, []).append(value)

    def has_given_up(self, row, contender):
        return isinstance(self.samples.get(row, {}).get(contender, [0])[-1], str)

    def results(self):
        return [_result(row, samples) for row, samples in self.samples.items()]


def _result(row, samples):
    medians = {contender: _median(values) for contender, values in samples.items()}
    ours = medians.get(OURS)
    others = [
        value
        for contender, value in medians.items()
        if contender not in (OURS, OURS_IN_PROCESS) and not isinstance(value, str)
    ]
    ratio = None
    if others and ours and not isinstance(ours, str):
        ratio = ours / max(others) if row.unit.endswith("/s") else min(others) / ours
    return {
        "name": row.name,
        "unit": row.unit,
        "medians": medians,
        "ratio": ratio,
        "target": row.target(),
        "verdict": _verdict(row, medians, ratio),
        "samples": samples,
    }


def _median(values):
    """One bad round spoils them all."""
    return next((v for v in values if isinstance(v, str)), None) or statistics.median(values)


def _verdict(row, medians, ratio):
    if FAILED in medians.values():
        return FAILED
    if row.target() is None:
        return None
    if medians[OURS] == STUCK:
        met = False
    elif row.ratio is not None:
        met = ratio is not None and ratio >= row.ratio
    else:
        met = row.must_finish or medians[OURS] < row.under
    return "met" if met else "missed"


def table(results):
    """As Markdown, with its columns lined up."""
    lines = [["benchmark", "unit", OURS, "beside", "ratio", "target", "verdict"]]
    for result in results:
        medians = dict(result["medians"])
        ours = _shown(medians.pop(OURS))
        beside = "; ".join(f"{name} {_shown(value)}" for name, value in medians.items())
        ratio = "" if result["ratio"] is None else f"{result['ratio']:.2f}x"
        judged = [result["target"] or "", result["verdict"] or ""]
        lines.append([result["name"], result["unit"], ours, beside, ratio, *judged])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _shown(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

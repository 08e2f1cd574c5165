"""Draw docs/images/ratios.svg from the tables of docs/performance.md, where the figures stand."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
SECTIONS = ("SQLite", "PostgreSQL", "SQLite with a slower disk", "PostgreSQL with a slower disk")
LEFT, RIGHT, ROW = 110, 700, 20
LOWEST, HIGHEST = 0.5, 32


def rows_of(page, section):
    """Each workload's name, ratio and target."""
    text = re.search(rf"^## {section}\n(.*?)^## ", page, re.MULTILINE | re.DOTALL)[1]
    found = re.findall(r"^\| (\w+) .*\| ([\d.]+)x \| ([\d.]+)x \|", text, re.MULTILINE)
    return [(name, float(ratio), float(target)) for name, ratio, target in found]


def x(ratio):
    return round(LEFT + (RIGHT - LEFT) * math.log(ratio / LOWEST, HIGHEST / LOWEST))


def label(left, top, text, attributes=""):
    return f'<text x="{left}" y="{top}" {attributes}>{escape(text)}</text>'


def draw(page):
    legend = "Times as fast as the fastest peer. Green meets its target (the black mark)."
    shapes, top = [label(10, 20, legend)], 30
    for section in SECTIONS:
        top += ROW + 8
        shapes.append(label(10, top, section, 'font-weight="bold"'))
        for name, ratio, target in rows_of(page, section):
            top += ROW
            colour = "#2f8f5b" if ratio >= target else "#7d93b2" if ratio >= 1 else "#c8553d"
            left, right = sorted((x(1), x(ratio)))
            shapes += [
                label(20, top, name),
                f'<path d="M{left} {top - 4}H{right + 1}" stroke="{colour}" stroke-width="13"/>',
                f'<path d="M{x(target)} {top - 13}v18" stroke="#000" stroke-width="2"/>',
                label(max(right, x(target)) + 6, top, f"{ratio:g}x"),
            ]
    grid = [
        f'<path d="M{x(ratio)} 62V{top + 8}" stroke="#ddd"/>'
        + label(x(ratio), top + 24, f"{ratio}x", 'text-anchor="middle"')
        for ratio in (1, 2, 4, 8, 16)
    ]
    size = f'width="{RIGHT + 40}" height="{top + 36}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *grid, *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "images" / "ratios.svg").write_text(draw((DOCS / "performance.md").read_text()))

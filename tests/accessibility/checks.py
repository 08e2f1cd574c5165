"""What is wrong with the page that a browser shows. Each check yields its findings as text."""

# ruff: noqa: E501

from axe_playwright_python.sync_playwright import Axe

WIDTHS, THEMES = (390, 900, 1280), ("light", "dark")

_OVERFLOW = """() => {
  const root = document.documentElement;
  const isClipped = (node) => node && (getComputedStyle(node).overflowX !== "visible" || isClipped(node.parentElement));
  const sticksOut = (node) => {
    const frame = node.parentElement.closest(".card, dialog") ?? root;
    return node.getBoundingClientRect().right > frame.getBoundingClientRect().right + 1
      && node.checkVisibility() && !isClipped(node.parentElement);
  };
  const first = [...document.body.querySelectorAll("*")].find(sticksOut);
  return first?.outerHTML.slice(0, 150) ?? (root.scrollWidth > root.clientWidth ? "the page" : null);
}"""
_WATCH_FOCUS = """() => {
  const root = document.querySelector("dialog[open]") ?? document;
  const stops = [...root.querySelectorAll("a[href], button, input, select, textarea, summary, [tabindex='0']")]
    .filter((it) => it.checkVisibility());
  // These small links repeat what a list or the first chart offers.
  window.unseen = new Set(stops.filter((it) => !it.matches(":is(.outcomes, .plot) [tabindex='-1']")));
  document.addEventListener("keyup", ({ target }) => {
    if (getComputedStyle(target).outlineStyle !== "none") unseen.delete(target);
  });
  return stops.length;
}"""


def show(page, width, theme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=theme)


def overflow(page):
    for width in WIDTHS:
        show(page, width, THEMES[0])
        if culprit := page.evaluate(_OVERFLOW):
            yield f"overflow at {width} px: {' '.join(culprit.split())}"


def keyboard(page):
    show(page, WIDTHS[-1], THEMES[0])
    # Tab may begin anywhere, and spends a few presses outside the page before it comes round.
    for _ in range(page.evaluate(_WATCH_FOCUS) + 5):
        page.keyboard.press("Tab")
    for control in page.evaluate("[...unseen].slice(0, 3).map((it) => it.outerHTML.slice(0, 150))"):
        yield f"no visible focus by Tab: {control}"


def axe(page):
    """The narrow layout hides and moves parts, so each theme is checked in another layout."""
    for width, theme in zip((WIDTHS[-1], WIDTHS[0]), THEMES, strict=True):
        show(page, width, theme)
        for it in Axe().run(page).response["violations"]:
            first = it["nodes"][0]
            text = " ".join(f"{first['html'][:150]} {first['failureSummary'][:300]}".split())
            yield f"{it['impact']} {it['id']}, {theme}, {len(it['nodes'])} elements: {text}"

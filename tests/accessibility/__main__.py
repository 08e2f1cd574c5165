"""Check every page with axe-core, for sideways overflow, and for controls that Tab misses.

From the top folder: `PYTHONPATH=tests python -m accessibility`.
"""

import argparse
import io
import re
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from playwright.sync_api import sync_playwright

from accessibility import checks, pages
from giveway.operations import users

# The pages would otherwise change while they are checked.
_NO_UPDATES = "window.EventSource = class { close() {} }"
_UNFOLD = "document.querySelectorAll('details').forEach((it) => (it.open = true))"


def visits(page, server, paths):
    """Bring up each page in turn, and yield its name."""
    page.goto(users.new_link(server.site.app.client, users.FIRST_ADMIN, server.url)["url"])
    for name, path in paths.items():
        page.goto(server.url + path)
        yield name


def other_visits(page, server, paths):
    """Bring up the pages that only a form leads to, and yield each one's name."""
    page.goto(server.url + paths["a run, queued"])
    page.get_by_role("button", name="Stop", exact=True).click()
    page.wait_for_selector("dialog[open]")
    yield "a confirmation"
    for name, path, form in (
        ("a confirmation without script", paths["a task"], "[action$='/cancel']"),
        ("a refusal without script", paths["a long schedule"], "#backfill-form"),
    ):
        page.goto(server.url + path)
        with page.expect_navigation():
            page.eval_on_selector(form, "(form) => form.submit()")
        yield name
    page.context.clear_cookies()
    page.goto(server.url)
    yield "signing in"


def all_visits(page, folder):
    with pages.empty(folder / "empty") as served:
        yield from (f"empty {name}" for name in visits(page, *served))
    with pages.full(folder / "full") as served:
        yield from visits(page, *served)
        yield from other_visits(page, *served)


def photograph(page, name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for width in checks.WIDTHS:
        for theme in checks.THEMES:
            checks.show(page, width, theme)
            path = folder / f"{re.sub(r'[^A-Za-z0-9]+', '-', name)}.{width}.{theme}.jpg"
            top = {"x": 0, "y": 0, "width": width, "height": 1800}
            page.screenshot(path=path, full_page=True, clip=top)


def main(only, screenshots):
    checked = failed = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        redirect_stdout(io.StringIO()),  # Closing a site prints every process's log.
    ):
        chromium = shutil.which("chromium")
        page = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu"]
        ).new_page()
        page.add_init_script(_NO_UPDATES)
        for name in all_visits(page, Path(folder)):
            if not re.search(only, name):
                continue
            if screenshots:
                photograph(page, name, screenshots)
            page.evaluate(_UNFOLD)
            findings = [*checks.overflow(page), *checks.keyboard(page), *checks.axe(page)]
            print(name, *findings, sep="\n  ", file=sys.stderr)
            checked, failed = checked + 1, failed + bool(findings)
    print(f"{failed} of {checked} pages have findings.")
    return failed > 0 or not checked


parser = argparse.ArgumentParser("python -m accessibility", description=__doc__)
parser.add_argument("--only", default="", metavar="REGEX", help="of the pages' names")
parser.add_argument("--screenshots", type=Path, metavar="FOLDER", help="save each page's top there")
sys.exit(main(**vars(parser.parse_args())))
